"""When a schedule ticks: reading its expression and time zone. Importing this needs no Django set-up."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import count, takewhile
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError

from executions import limits
from executions.errors import Invalid
from executions.formats import durations, times
from executions.schedules import aws_cron
from executions.schedules.aws_cron import Days

MOMENT = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_EXPRESSION = 256
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


class BadSchedule(Invalid, ValueError):
    pass


@dataclass(frozen=True)
class _Interval:
    length: timedelta
    origin: datetime

    def after(self, moment: datetime) -> Iterator[datetime]:
        return (self.origin + self.length * number for number in count((moment - self.origin) // self.length + 1))

    @property
    def words(self) -> str:
        return every(int(self.length.total_seconds())).capitalize()


class _Minutes(CronSim):
    def advance_hour(self) -> bool:
        """cronsim steps by whole hours, so where the clocks change by half of one it would enter an hour halfway."""
        if (moved := super().advance_hour()) and self.dt.minute:
            self.dt = self.dt.replace(minute=0).astimezone(UTC).astimezone(self.dt.tzinfo)
        return moved


@dataclass(frozen=True)
class _Calendar:
    fields: str  # Debian's five
    zone: tzinfo
    seconds: str = "0"
    days: Days = aws_cron.ANY_DAY

    def after(self, moment: datetime) -> Iterator[datetime]:
        # cronsim applies Debian's rules for clock changes only to five fields, so the seconds are added here.
        seconds = sorted(CronSim(f"{self.seconds} {self.fields}", _EPOCH).seconds)
        for minute in self._minutes(moment - timedelta(minutes=1)):
            # In an hour that the clocks repeat, cronsim may name a time of its first pass, which is over.
            yield from (tick for second in seconds if (tick := minute + timedelta(seconds=second)) > moment)

    def _minutes(self, moment: datetime) -> Iterator[datetime]:
        minutes = _Minutes(self.fields, moment.astimezone(self.zone))
        while minute := next(minutes, None):
            if (day := self.days.first_from(minute.date())) is None:
                return
            if day == minute.date():
                yield minute.astimezone(UTC)
            else:
                midnight = datetime.combine(day, time(), self.zone).astimezone(UTC)
                minutes = _Minutes(self.fields, (midnight - timedelta(seconds=1)).astimezone(self.zone))

    @property
    def words(self) -> str:
        return CronSim(f"{self.seconds} {self.days.as_written(self.fields)}", _EPOCH).explain() + self.days.words


@dataclass(frozen=True)
class Timing:
    """Ticks are whole seconds, in UTC."""

    _rule: _Interval | _Calendar
    starts_at: datetime | None
    ends_at: datetime | None

    def after(self, moment: datetime) -> Iterator[datetime]:
        ticks = self._rule.after(max(moment, self.starts_at - MOMENT) if self.starts_at else moment)
        return takewhile(lambda tick: self.ends_at is None or tick <= self.ends_at, ticks)

    def first_after(self, moment: datetime) -> datetime | None:
        return next(self.after(moment), None)

    def between(self, since: datetime, until: datetime) -> Iterator[datetime]:
        """Both ends are included."""
        return takewhile(lambda tick: tick <= until, self.after(since - MOMENT))

    def latest(self, since: datetime, until: datetime) -> datetime | None:
        """The last of `between`. It looks back ever further, so a long range costs no more than a short one."""
        reach = timedelta(seconds=1)
        while not (found := deque(self.between(max(since, until - reach), until), maxlen=1)) and until - reach > since:
            reach *= 2
        return found[0] if found else None

    @property
    def words(self) -> str:
        return self._rule.words

    @property
    def follows_zone(self) -> bool:
        return isinstance(self._rule, _Calendar)


def read(expression: str, tz: str, starts_at: datetime | None = None, ends_at: datetime | None = None) -> Timing:
    """`expression` and `tz` are as `clean_expression` and `clean_zone` return them."""
    try:
        rule = _rule(expression.lower(), times.zone(tz), starts_at)
        if isinstance(rule, _Calendar):
            CronSim(f"{rule.seconds} {rule.fields}", _EPOCH)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise BadSchedule(f"{expression!r} is not a schedule: its {field} field is not valid.") from None
    except ValueError as error:
        raise BadSchedule(f"{expression!r} is not a schedule: {error}.") from None
    return Timing(rule, starts_at, ends_at)


def _rule(text: str, zone: tzinfo, starts_at: datetime | None) -> _Interval | _Calendar:
    if match := re.fullmatch(r"rate ?\((.*)\)|@?every (.*)", text):
        return _Interval(_length(match[1] or match[2] or ""), (starts_at or _EPOCH).replace(microsecond=0))
    if match := re.fullmatch(r"cron ?\((.*)\)", text):
        fields, days = aws_cron.translate(match[1])
        return _Calendar(fields, zone, days=days)
    if match := re.fullmatch(r"at ?\((.*)\)", text):
        at = datetime.fromisoformat(match[1].strip().upper())
        if at.tzinfo:
            raise ValueError("at(…) takes a time with no offset, and reads it in the schedule's time zone")
        return _Calendar(f"{at.minute} {at.hour} {at.day} {at.month} *", zone, str(at.second), Days(years=(at.year,)))
    parts = _NICKNAMES.get(text, text).split()
    if "?" in parts:
        raise ValueError("only AWS's form has a ?, and it is written cron(minute hour day month weekday year)")
    if len(parts) not in (5, 6):
        raise ValueError(
            "write five fields (minute, hour, day of month, month and day of week), such as 30 2 * * MON-FRI, "
            "or an interval, such as every 15 min"
        )
    return _Calendar(" ".join(parts[-5:]), zone, parts[0] if len(parts) == 6 else "0")


def _length(text: str) -> timedelta:
    seconds = durations.seconds_in(text.strip()) or durations.seconds_in(f"1 {text.strip()}")
    if seconds is None or not 1 <= seconds <= limits.YEAR_SECONDS or round(seconds, 6) % 1:
        raise ValueError("an interval is a whole number of seconds from 1 s to 366 days, with a unit, such as 15 min")
    return timedelta(seconds=round(seconds))


def every(seconds: int) -> str:
    """The expression for an interval, in the largest unit that divides it."""
    unit, size = next((unit, size) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"every {unit}" if seconds == size else f"every {seconds // size} {unit}s"


def clean_expression(typed: str) -> str:
    text = " ".join(typed.replace("\ufeff", "").split())
    if len(text) > _LONGEST_EXPRESSION or not text.isprintable():
        raise BadSchedule(f"{text[:60]!r} is not a schedule: write at most {_LONGEST_EXPRESSION} printable characters.")
    return re.sub(" ?, ?", ",", text)


def clean_zone(typed: str) -> str:
    name = "_".join(typed.replace("\ufeff", "").split()).lower() or "utc"
    if name not in _zones():
        raise BadSchedule(f"{typed.strip()[:60]!r} is not a time zone. Use a name such as Europe/Paris.")
    return _zones()[name]


@cache
def _zones() -> dict[str, str]:
    # "localtime" would mean something else on each machine.
    return {name.lower(): name for name in available_timezones() - {"localtime"}} | {"utc": "UTC"}


def zone_names() -> list[str]:
    return sorted(_zones().values())
