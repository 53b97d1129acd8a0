"""Lengths of time as people say them."""

from datetime import timedelta

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def spoken(length: timedelta | float) -> str:
    """`52 ms`, `1.4 s`, `40 s`, `3 min 5 s`, `2 d 23 h`: never more than two units."""
    seconds = max(0.0, length.total_seconds() if isinstance(length, timedelta) else length)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.0005 or not seconds else "<1 ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    whole = round(seconds)
    index = next(index for index, (_, size) in enumerate(_UNITS) if whole >= size)
    unit, size = _UNITS[index]
    small_unit, small_size = _UNITS[min(index + 1, len(_UNITS) - 1)]
    rest = whole % size // small_size
    return f"{whole // size} {unit} {rest} {small_unit}" if rest else f"{whole // size} {unit}"


def roughly(length: timedelta) -> str:
    """For a time that is still running, where fractions of a second would only flicker."""
    return spoken(max(1, round(length.total_seconds())))
