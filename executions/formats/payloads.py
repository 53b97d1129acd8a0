"""Checks on what callers send. Payloads are stored as the text that came; they are parsed only to be checked."""

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

from executions import limits
from executions.errors import ErrorObject, Invalid, InvalidPayload, TooLarge

ABSENT: Any = object()
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_OR_ITS_ESCAPE = re.compile("[\ud800-\udfff]|\\\\u[dD][89a-fA-F]")
_ERROR_PART_CHARS = limits.OPERATION_BYTES // 4


def check_size(text: str | None, limit: int, what: str) -> None:
    if text is None or len(text) * 4 <= limit:
        return
    size = len(text.encode(errors="surrogatepass"))
    if size > limit:
        raise TooLarge(f"{what} is {size:,} bytes; the limit is {limit:,} bytes ({limit // limits.MB} MB).")


def decode(data: bytes, what: str = "The input") -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidPayload(f"{what} is not UTF-8 text: byte {error.start} is invalid. Save it as UTF-8.") from None


def parse(text: str, what: str = "The input") -> Any:
    """Strict JSON. Numbers with a fraction become Decimal, so that none is rounded."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    too_deep = InvalidPayload(f"{what} is nested more than {limits.JSON_DEPTH} levels deep.")
    try:
        value = json.loads(text, parse_float=Decimal, parse_constant=refuse)
    except RecursionError:
        raise too_deep from None
    except (ValueError, ArithmeticError) as error:
        cause = "it holds a NUL byte" if "\x00" in text else error
        raise InvalidPayload(f"{what} is not valid JSON: {cause}.") from None
    if is_too_deep(text, value):
        raise too_deep
    if _SURROGATE_OR_ITS_ESCAPE.search(text) and _SURROGATE.search(json.dumps(value, ensure_ascii=False, default=str)):
        raise InvalidPayload(f"{what} holds a lone surrogate, which is not valid Unicode.")
    return value


def is_too_deep(text: str, value: Any) -> bool:
    """`value` is what `text` was parsed into."""
    level = [value] if text.count("[") + text.count("{") > limits.JSON_DEPTH else []
    for _ in range(limits.JSON_DEPTH + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        level = [item for container in containers for item in container]
    return bool(level)


def dump(value: Any, *, canonical: bool = False) -> str:
    """JSON text for what `parse` returned. With `canonical`, equal values give equal text."""
    if isinstance(value, dict):
        pairs = sorted(value.items()) if canonical else value.items()
        return "{" + ", ".join([f"{dump(str(key))}: {dump(item, canonical=canonical)}" for key, item in pairs]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join([dump(item, canonical=canonical) for item in value]) + "]"
    if canonical and isinstance(value, float):
        value = Decimal(repr(value))
    if isinstance(value, Decimal) and value.is_finite():
        return _plain_number(value) if canonical else str(value)
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _plain_number(number: Decimal) -> str:
    if abs(number.adjusted()) > 100:
        return str(number)
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def serialize(value: Any, what: str = "The input") -> str | None:
    """JSON text for a Python caller's value; None for ABSENT."""
    try:
        return None if value is ABSENT else dump(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidPayload(f"{what} cannot be written as JSON: {error}.") from None


def reason(text: str | None, what: str = "The reason") -> str:
    text = (text or "").strip()
    if len(text) > limits.REASON_CHARS:
        raise Invalid(f"{what} has {len(text):,} characters; the limit is {limits.REASON_CHARS:,}.")
    if "\x00" in text or _SURROGATE.search(text):
        raise Invalid(f"{what} holds a NUL byte or a lone surrogate.")
    return text


def bounded_error(error: ErrorObject | None) -> ErrorObject | None:
    """An oversized error is cut, not refused: refusing it would hide the failure that it reports."""
    if error is None or len(json.dumps(error)) <= limits.OPERATION_BYTES:
        return error
    cut = {name: part[:_ERROR_PART_CHARS] for name, part in error.items() if isinstance(part, str)}
    return cut | {"StackTrace": [line[:2000] for line in (error.get("StackTrace") or [])[-100:]]}
