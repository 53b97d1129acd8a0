"""Lengths of time as people type and say them."""

from datetime import timedelta
from itertools import pairwise

from executions.errors import Invalid
from executions.formats import numbers

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_SPELLINGS = {1: "s sec second", 60: "m min minute", 3600: "h hr hour", 86400: "d day", 7 * 86400: "w week"}
_SECONDS = {
    spelling: seconds
    for seconds, spellings in _SPELLINGS.items()
    for singular in spellings.split()
    for spelling in (singular, f"{singular}s")
    if spelling != "ms"
}


def seconds_in(text: str, unit: str = "") -> float | None:
    """Reads "15 min" or "1.5 days", and a bare number as so many of `unit`. None if it is no length of time."""
    count, typed_unit = numbers.with_unit(text) or (0, "?")
    size = _SECONDS.get(typed_unit or unit)
    return count * size if size else None


def whole(text: str, what: str, unit: str) -> int | None:
    """A length of time as a whole number of `unit`. None if nothing was typed."""
    if not text.strip():
        return None
    seconds = seconds_in(text, unit)
    if seconds is None or not (count := round(seconds / _SECONDS[unit], 6)).is_integer():
        raise Invalid(f"{what} must be a whole number of {unit}s, such as 30 or 2 d, not {text.strip()[:40]!r}.")
    return int(count)


def spoken(length: timedelta | float) -> str:
    """`52 ms`, `1.4 s`, `40 s`, `3 min 5 s`, `2 d 23 h`: never more than two units."""
    seconds = max(0.0, length.total_seconds() if isinstance(length, timedelta) else length)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.0005 or not seconds else "<1 ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    total = round(seconds)
    index = next(index for index, (_, size) in enumerate(_UNITS) if total >= size)
    unit, size = _UNITS[index]
    small_unit, small_size = _UNITS[min(index + 1, len(_UNITS) - 1)]
    rest = total % size // small_size
    return f"{total // size} {unit} {rest} {small_unit}" if rest else f"{total // size} {unit}"


def roughly(length: timedelta) -> str:
    """For a time that is still running. It is rounded, so that a 3-day wait that has just begun has "3 d" to go."""
    seconds = max(1, length.total_seconds())
    step = next((small for (_, size), (_, small) in pairwise(_UNITS) if seconds >= size), 1)
    return spoken(round(seconds / step) * step)
