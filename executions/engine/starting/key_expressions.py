"""Taking an idempotency key from an event."""

import dataclasses
import hashlib
from collections.abc import Mapping
from datetime import UTC, date, datetime
from enum import Enum
from typing import Any
from uuid import UUID

import jmespath
from django.db.models import Model
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from executions.errors import Invalid
from executions.formats import payloads

_READABLE_CHARS = 500
_UNUSABLE = (JMESPathError, Invalid, TypeError, ValueError, RecursionError)


class MissingKey(Invalid, ValueError):
    """The event has no usable key. It must neither run unguarded nor count as a duplicate of another such event."""


@dataclasses.dataclass(frozen=True)
class Key:
    readable: str
    digest: str


def extract(expression: str, event: Any) -> Key:
    value = _search(expression, event)
    if _lacks_a_part(value):
        raise MissingKey(f"The idempotency key {expression!r}, or a part of it, is missing, null or empty.")
    text = _canonical(expression, value)
    return Key((value if isinstance(value, str) else text)[:_READABLE_CHARS], digest(text))


def fingerprint(expression: str, event: Any) -> str:
    """The digest of what the expression finds, which may be nothing."""
    return digest(_canonical(expression, _search(expression, event)))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _search(expression: str, event: Any) -> Any:
    try:
        return jmespath.search(expression, event, _OPTIONS)
    except _UNUSABLE as error:
        raise _unusable(expression, error) from None


def _canonical(expression: str, value: Any) -> str:
    try:
        return payloads.dump(value, canonical=True)
    except _UNUSABLE as error:
        raise _unusable(expression, error) from None


def _unusable(expression: str, error: Exception) -> MissingKey:
    return MissingKey(f"The idempotency expression {expression!r} cannot be taken from this event: {str(error)[:300]}")


def _lacks_a_part(value: Any) -> bool:
    if isinstance(value, dict | list):
        return not value or any(map(_lacks_a_part, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.strip())


class _Functions(Functions):
    """As they come, `to_string` and `join` would turn a missing part into text that many events share."""

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str | None:
        if _lacks_a_part(value):
            return None
        return value if isinstance(value, str) else payloads.dump(value, canonical=True)

    @signature({"types": ["string"]}, {"types": ["array"]})
    def _func_join(self, separator: str, parts: list[Any]) -> str | None:
        return None if _lacks_a_part(parts) else separator.join(parts)

    @signature({"types": ["string", "null"]})
    def _func_from_json(self, text: str | None) -> Any:
        return None if text is None else payloads.parse(text.removeprefix("\ufeff"), "The text")


_OPTIONS = jmespath.Options(custom_functions=_Functions())


def plain(value: Any) -> Any:
    """A Python caller's argument as it would have come in JSON, so that both forms give the same key."""
    if isinstance(value, Enum):
        return plain(value.value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return plain(value.model_dump())
    if isinstance(value, Model):
        return {"pk": plain(value.pk)} | {f.attname: plain(vars(value).get(f.attname)) for f in value._meta.fields}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, date):
        return (value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value).isoformat()
    return str(value) if isinstance(value, UUID) else value
