"""Writing JSON that holds payloads, without rounding a number in them."""

import json
import re
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from pydantic_core import core_schema

from executions.formats import payloads


class Json:
    """Any JSON value, as its text. Schemas pass it through untouched."""

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def of(cls, value: Any) -> "Json":
        """For a value from `formats.values`."""
        return cls(payloads.dump(value))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema()


def encode(data: Any) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return _text(data).encode(errors="backslashreplace")


def in_ascii(text: str) -> str:
    """The same JSON with escapes, so that it prints in any locale and no terminal acts on it."""
    return re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)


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
