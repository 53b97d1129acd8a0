"""EventBridge's cron(…), as Debian's five fields and the conditions on the day that those cannot express."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, timedelta

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


@dataclass(frozen=True)
class Days:
    years: tuple[int, ...] = ()  # in order; empty for all
    weekday_nearest: int | None = None  # the 15 of 15W

    def first_from(self, day: date) -> date | None:
        """`day` if it meets the conditions. Otherwise a later one to go on from, or None if none will."""
        if self.years and day.year not in self.years:
            return next((date(year, 1, 1) for year in self.years if year > day.year), None)
        if self.weekday_nearest and day != _nearest_weekday(day.year, day.month, self.weekday_nearest):
            return day + timedelta(days=1)
        return day

    def as_written(self, fields: str) -> str:
        """The five fields with the day that W names, in place of all those that it may fall on."""
        minute, hour, day, *rest = fields.split()
        return " ".join([minute, hour, str(self.weekday_nearest or day), *rest])

    @property
    def words(self) -> str:
        text = ", or the nearest weekday" if self.weekday_nearest else ""
        if len(self.years) > 2 and self.years[-1] - self.years[0] == len(self.years) - 1:
            return f"{text}, from {self.years[0]} through {self.years[-1]}"
        listed = ", ".join(map(str, self.years[:6])) + ", …" * (len(self.years) > 6)
        return f"{text}, in {listed}" if listed else text


ANY_DAY = Days()


def _nearest_weekday(year: int, month: int, number: int) -> date | None:
    """It never leaves the month. None if the month has no such day."""
    last = calendar.monthrange(year, month)[1]
    if number > last:
        return None
    weekday = calendar.weekday(year, month, number)
    if weekday == calendar.SATURDAY:
        number += 2 if number == 1 else -1
    elif weekday == calendar.SUNDAY:
        number += -2 if number == last else 1
    return date(year, month, number)


@dataclass(frozen=True)
class _Field:
    name: str
    lowest: int
    highest: int
    names: tuple[str, ...] = ()
    shift: int = 0  # from AWS's numbers to Debian's

    def number(self, text: str) -> int:
        if text in self.names:
            return self.lowest + self.names.index(text)
        if not re.fullmatch(r"[0-9]{1,4}", text) or not self.lowest <= int(text) <= self.highest:
            raise ValueError(f"its {self.name} field takes {self.lowest} to {self.highest}, not {text.upper()!r}")
        return int(text)

    def values(self, term: str) -> list[int]:
        """Of one term of a list. A range may wrap around, as 22-2 and FRI-MON do."""
        span, slash, step = term.partition("/")
        if slash and not re.fullmatch(r"0*[1-9][0-9]{0,3}", step):
            raise ValueError(f"its {self.name} field has the step {step!r}")
        first, dash, last = span.partition("-")
        start = self.lowest if span == "*" else self.number(first)
        end = self.number(last) if dash else self.highest if slash or span == "*" else start
        wrapped = [*range(start, self.highest + 1), *range(self.lowest, end + 1)]
        return (list(range(start, end + 1)) if start <= end else wrapped)[:: int(step or 1)]

    def translate(self, text: str) -> str:
        return "*" if text in ("*", "?") else ",".join(map(self._term, text.split(",")))

    def _term(self, term: str) -> str:
        values = [value + self.shift for value in self.values(term)]
        step = values[1] - values[0] if len(values) > 2 else 0
        if step <= 0 or values != list(range(values[0], values[-1] + 1, step)):
            return ",".join(map(str, values))
        # A range reads better in words, and Debian keeps the pace of a */n through a clock change.
        whole = not self.shift and values == list(range(self.lowest, self.highest + 1, step))
        return ("*" if whole else f"{values[0]}-{values[-1]}") + (f"/{step}" if step > 1 else "")


_MINUTE, _HOUR, _DAY = _Field("minute", 0, 59), _Field("hour", 0, 23), _Field("day-of-month", 1, 31)
_MONTH, _YEAR = _Field("month", 1, 12, _MONTHS), _Field("year", 1970, 2199)
_WEEKDAY = _Field("day-of-week", 1, 7, _WEEKDAYS, shift=-1)


def translate(text: str) -> tuple[str, Days]:
    """`text` is what stands between the brackets, in lower case. A ValueError says what is wrong with it."""
    if len(parts := text.split()) != 6:
        raise ValueError("cron(…) takes six fields: minute, hour, day of month, month, day of week and year")
    minute, hour, day, month, weekday, year = parts
    if parts.count("?") != 1 or "?" not in (day, weekday):
        raise ValueError("cron(…) needs a ? as either its day of month or its day of week, and nowhere else")
    nearest = _DAY.number(day[:-1]) if day.endswith("w") and day != "lw" else None
    if nearest:
        day = f"{max(1, nearest - 2)}-{min(31, nearest + 2)}"
    elif day not in ("l", "lw"):
        day = _DAY.translate(day)
    years = () if year == "*" else sorted({value for term in year.split(",") for value in _YEAR.values(term)})
    fields = (_MINUTE.translate(minute), _HOUR.translate(hour), day, _MONTH.translate(month), _weekday(weekday))
    return " ".join(fields), Days(tuple(years), nearest)


def _weekday(text: str) -> str:
    if text == "l":
        return _WEEKDAY.translate("sat")
    if match := re.fullmatch(r"(\w+)(l|#\d)", text):
        return _WEEKDAY.translate(match[1]) + match[2]
    return _WEEKDAY.translate(text)
