"""JSON in and out. Payloads pass through as the text that they are, so no number is ever rounded."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from pydantic_core import core_schema

from executions.engine import payloads
from executions.engine.errors import InvalidPayload

_PAYLOAD_MEMBERS = ("input", "result")
_PUNCTUATION = re.compile(r"[ \t\n\r]*([{}:,]?)[ \t\n\r]*")
# It only finds where values end, so it leaves numbers as they are.
_SCANNER = json.JSONDecoder(parse_int=len, parse_float=len)


class Json:
    """Any JSON value, as its text. Request members named `input` and `result` arrive as this."""

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def of(cls, value: Any) -> "Json":
        """For a value from `queries.values`."""
        return cls(payloads.dump(value))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema()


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
            parsed = payloads.parse(value, f"The body's {name[:80]!r}")
            body[name] = Json(value) if name in _PAYLOAD_MEMBERS else parsed
        return body


class ExactRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return encode(data)


def encode(data: Any) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return _text(data).encode(errors="backslashreplace")


def _text(value: Any) -> str:
    if isinstance(value, Json):
        return value.text
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_text(str(name))}: {_text(item)}" for name, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join([_text(item) for item in value]) + "]"
    if isinstance(value, datetime):
        value = value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    return payloads.dump(str(value) if isinstance(value, UUID) else value)
