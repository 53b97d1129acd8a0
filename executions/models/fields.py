"""Columns that hold whatever a handler produces, the same way on both databases."""

import json
import re
from typing import TYPE_CHECKING, Any

from django.db import models

# PostgreSQL stores no NUL and UTF-8 has no lone surrogates. Each is stored as U+FFFF, a noncharacter, and four
# hex digits; so is U+FFFF itself.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")
_compact_json = json.JSONEncoder(separators=(",", ":")).encode

if TYPE_CHECKING:
    _TextField = models.TextField[Any, Any]
else:
    _TextField = models.TextField


def escape(text: str) -> str:
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\uffff" in text else text


class ExactTextField(_TextField):
    """Any Python string, read back exactly."""

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else escape(value)

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return None if value is None else unescape(value)


class JsonTextField(_TextField):
    """A JSON value kept as text: jsonb would refuse \\u0000 and reorder keys."""

    # For django-stubs, which would take these from TextField.
    _pyi_private_set_type: Any
    _pyi_private_get_type: Any

    def to_python(self, value: Any) -> Any:
        return value

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else _compact_json(value)

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)
