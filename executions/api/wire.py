"""JSON in and out. Payloads pass through as the text that they are, so no number is ever rounded."""

from itertools import count
from typing import Any

import msgspec
from django.http import HttpRequest
from ninja.parser import Parser
from ninja.renderers import BaseRenderer

from executions import limits
from executions.errors import InvalidPayload
from executions.formats import payloads
from executions.formats.exact_json import Json, encode

_PAYLOAD_MEMBERS = ("input", "result")  # these reach a view as Json
_SIGNAL_PAYLOAD_MEMBERS = ("data", "start")  # elsewhere `data` is a part of an error
_MOST_MEMBERS = 100


class _Name:
    """A member's name. No two are equal, so a repeated member is kept and can be refused."""

    def __init__(self, text: str) -> None:
        self.text = text


def _members(body: str) -> dict[_Name, msgspec.Raw]:
    """The text of each value. Nothing is built from it yet, so an oversized one is cheap to refuse."""
    seen = count(1)

    def name(_: type, text: str) -> _Name:
        if next(seen) > _MOST_MEMBERS:
            raise InvalidPayload(f"The body has over {_MOST_MEMBERS} fields, more than any route takes.")
        return _Name(text)

    try:
        return msgspec.json.decode(body, type=dict[_Name, msgspec.Raw], dec_hook=name)
    except (msgspec.DecodeError, RecursionError):
        payloads.check_size(body, limits.INPUT_BYTES, "The body")
        payloads.parse(body, "The body")  # its message names the cause
        raise InvalidPayload("The body must be a JSON object.") from None


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        texts: dict[str, str] = {}
        for name, raw in _members(payloads.decode(request.body, "The body").strip() or "{}").items():
            if name.text in texts:
                raise InvalidPayload(f"The body has {name.text[:80]!r} twice.")
            payloads.check_size(memoryview(raw), limits.INPUT_BYTES, _what(name.text))
            texts[name.text] = str(raw, "utf-8")
        exact = _SIGNAL_PAYLOAD_MEMBERS if request.path.endswith("/signals") else _PAYLOAD_MEMBERS
        payloads.check_value_count(",".join(text for name, text in texts.items() if name not in exact))
        return {name: _value(name, text, exact) for name, text in texts.items()}


def _what(name: str) -> str:
    return f"The body's {name[:80]!r}"


def _value(name: str, text: str, exact: tuple[str, ...]) -> Any:
    parsed = payloads.parse(text, _what(name))
    return Json(text) if name in exact else parsed


class ExactRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return encode(data)
