"""JSON in and out. Payloads pass through as the text that they are, so no number is ever rounded."""

import json
import re
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from ninja.parser import Parser
from ninja.renderers import BaseRenderer

from executions import limits
from executions.errors import InvalidPayload
from executions.formats import payloads
from executions.formats.exact_json import Json, encode

_PAYLOAD_MEMBERS = ("input", "result")  # these reach a view as Json
_MOST_MEMBERS = 100
_PUNCTUATION = re.compile(r"[ \t\n\r]*([{}:,]?)[ \t\n\r]*")
# It only finds where values end, so it leaves numbers as they are.
_SCANNER = json.JSONDecoder(parse_int=len, parse_float=len)


@dataclass
class _Reader:
    text: str
    at: int = 0

    def mark(self, allowed: str) -> str:
        match = _PUNCTUATION.match(self.text, self.at)
        if not match or not match[1] or match[1] not in allowed:
            raise ValueError
        self.at = match.end()
        return match[1]

    def value(self) -> str:
        start, self.at = self.at, _SCANNER.raw_decode(self.text, self.at)[1]
        return self.text[start : self.at]


def _members(text: str) -> list[tuple[str, str]]:
    """The text of each name and value in a JSON object that has some. Raises ValueError for anything else."""
    reader, members = _Reader(text), []
    mark = reader.mark("{")
    while mark != "}":
        name, _, value, mark = reader.value(), reader.mark(":"), reader.value(), reader.mark(",}")
        members.append((name, value))
        if len(members) > _MOST_MEMBERS:
            raise InvalidPayload(f"The body has over {_MOST_MEMBERS} fields, more than any route takes.")
    if reader.at < len(text) or not all(name.startswith('"') for name, _ in members):
        raise ValueError
    return members


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        text = payloads.decode(request.body, "The body")
        try:
            members = _members(text)
        except (ValueError, RecursionError):
            if text.strip() and payloads.parse(text, "The body") != {}:
                raise InvalidPayload("The body must be a JSON object.") from None
            return {}
        body: dict[str, Any] = {}
        for quoted, value in members:
            name = payloads.parse(quoted, "The body")
            if name in body:
                raise InvalidPayload(f"The body has {name[:80]!r} twice.")
            what = f"The body's {name[:80]!r}"
            payloads.check_size(value, limits.INPUT_BYTES, what)
            parsed = payloads.parse(value, what)
            body[name] = Json(value) if name in _PAYLOAD_MEMBERS else parsed
        return body


class ExactRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return encode(data)
