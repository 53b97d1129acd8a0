"""What a limit on steps allows, whether the code or an admin says so."""

import re
from typing import NamedTuple

from executions import limits
from executions.formats.durations import spoken

NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{limits.LIMIT_NAME_CHARS - 1}}}")
_UNITS = {1: "a second", 60: "a minute", 3600: "an hour", 86400: "a day"}


class Bounds(NamedTuple):
    rate: int | None  # attempts that may begin in any `per` seconds
    per: float
    concurrency: int | None  # attempts that may run at once

    @property
    def window(self) -> str:
        return _UNITS.get(self.per) or f"every {spoken(self.per)}"  # type: ignore[call-overload]

    def __str__(self) -> str:
        rate = f"{self.rate:,} {self.window}" if self.rate else ""
        at_once = "" if self.concurrency is None else f"{self.concurrency:,} at once"
        return " and ".join(filter(None, (rate, at_once)))


def problem(option: str, value: object, *, may_be_zero: bool = False) -> str | None:
    lowest, highest = limits.LIMIT_BOUNDS[option]
    lowest = 0 if may_be_zero else lowest
    is_number = isinstance(value, int) or (isinstance(value, float) and option == "per")
    if is_number and not isinstance(value, bool) and lowest <= value <= highest:  # type: ignore[operator]
        return None
    kind = "a number of seconds" if option == "per" else "a whole number"
    return f"{option} must be {kind} from {lowest} to {highest:,}, not {value!r:.40}"


def strictest(declared: list[Bounds]) -> Bounds:
    """The lowest rate and the lowest concurrency among them."""
    slowest = min(declared, key=lambda each: (each.rate / each.per if each.rate else float("inf"), each.per))
    at_once = min((each.concurrency for each in declared if each.concurrency is not None), default=None)
    return slowest._replace(concurrency=at_once)
