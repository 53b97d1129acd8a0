"""Checks on what callers send. Payloads are stored as the text that came; they are parsed only to be checked."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import accumulate
from json.encoder import encode_basestring
from typing import Any, NoReturn

from executions import limits
from executions.errors import ErrorObject, Invalid, InvalidPayload, TooLarge
from executions.formats import typed_json

ABSENT: Any = object()
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_OR_ITS_ESCAPE = re.compile("[\ud800-\udfff]|\\\\u[dD][89a-fA-F]")
_ERROR_PART_CHARS = limits.OPERATION_BYTES // 4
# A parsed value takes about 100 bytes, so a body of tiny ones takes 30 times its size.
MOST_VALUES = 500_000
_STRING = re.compile(rb'"[^"]*"')
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # 1 and -1, as signed bytes


def check_size(text: str | bytes | memoryview | None, limit: int, what: str) -> None:
    if text is None or len(text) * 4 <= limit:
        return
    size = len(text.encode(errors="surrogatepass") if isinstance(text, str) else text)
    if size > limit:
        raise TooLarge(f"{what} is {size:,} bytes; the limit is {limit:,} bytes ({limit // limits.MB} MB).")


def check_value_count(text: str) -> None:
    """For the part of a request that is no payload, before it is parsed."""
    if len(text) > MOST_VALUES and len(_punctuation(text).translate(None, b"]}")) > MOST_VALUES:
        raise TooLarge(f"The body holds over {MOST_VALUES:,} JSON values, more than any request needs.")


def _punctuation(text: str) -> bytes:
    """The brackets and commas of JSON text that are outside its strings."""
    unescaped = text.encode(errors="surrogatepass").replace(b"\\\\", b"").replace(b'\\"', b"")
    return _STRING.sub(b"", unescaped.translate(None, _NOT_PUNCTUATION).replace(b'""', b""))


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
    if is_too_deep(text):
        raise too_deep
    if _SURROGATE_OR_ITS_ESCAPE.search(text) and _SURROGATE.search(json.dumps(value, ensure_ascii=False, default=str)):
        raise InvalidPayload(f"{what} holds a lone surrogate, which is not valid Unicode.")
    return value


def is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= limits.JSON_DEPTH:
        return False
    changes = memoryview(_punctuation(text).translate(_DEPTH_CHANGE, b",")).cast("b")
    return max(accumulate(changes), default=0) > limits.JSON_DEPTH


def dump(value: Any, *, canonical: bool = False, default: Callable[[Any], Any] | None = None) -> str:
    """JSON text for what `parse` returned. With `canonical`, equal values give equal text. `default` is json's."""
    number: Callable[[Decimal], str] = _plain_number if canonical else str

    # A payload can hold three million values, so the common types come first and avoid a `json.dumps` each.
    def write(value: Any) -> str:
        kind = type(value)
        if kind is int:
            return repr(value)
        if kind is str:
            return encode_basestring(value)
        if isinstance(value, (list, tuple)):
            if len(value) > 1000 and set(map(type, value)) <= {int, str, bool, type(None)}:
                return json.dumps(value, ensure_ascii=False)  # the same text, with no string made for each item
            return f"[{', '.join(map(write, value))}]" if value else "[]"
        if isinstance(value, dict):
            pairs = sorted(value.items()) if canonical else value.items()
            return "{" + ", ".join([f"{encode_basestring(str(name))}: {write(item)}" for name, item in pairs]) + "}"
        if value is None or kind is bool:
            return "null" if value is None else "true" if value else "false"
        if canonical and isinstance(value, float):
            value = Decimal(repr(value))
        if isinstance(value, Decimal) and value.is_finite():
            return number(value)
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=default)

    return write(value)


def _plain_number(number: Decimal) -> str:
    if abs(number.adjusted()) > 100:
        return str(number)
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def serialize(value: Any, what: str = "The input") -> str | None:
    """JSON text for a Python caller's value, which may hold dataclasses and Pydantic models; None for ABSENT."""
    try:
        return None if value is ABSENT else dump(value, default=typed_json.as_input)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidPayload(f"{what} cannot be written as JSON: {error}.") from None


def serialize_signal(data: Any) -> str | None:
    """A signal's data has no annotation that could make a Decimal of a number again."""
    text = serialize(data, "The signal's data")
    typed_json.check_decimals(typed_json.decimal_places(data), what="The signal's data")
    return text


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
