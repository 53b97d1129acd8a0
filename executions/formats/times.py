"""Reading a date, a time or "24h" as people type them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from executions.errors import Invalid
from executions.formats import durations

# A "+" that was not escaped in a URL arrives as a space.
_TIME = re.compile(r"[ t,]+(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?(am|pm)? ?(z|utc|gmt|[+-]?\d\d(?::?\d\d)?)?$")
_DATES = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]


def zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name and name.upper() != "UTC" else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name[:60]!r} is not a time zone. Use a name such as Europe/Paris.") from None


def parse(text: str, what: str, now: datetime, local: tzinfo = UTC, *, end_of_day: bool = False) -> datetime:
    """A time with no offset is in `local`. A date alone means its start or, with `end_of_day`, its end."""
    spelled = " ".join(text.lower().split())
    with suppress(ValueError, OverflowError):
        if (ago := durations.seconds_in(spelled.removeprefix("last ").removesuffix(" ago"))) is not None:
            return now - timedelta(seconds=ago)
        if re.fullmatch(r"\d{9,10}(\.\d+)?", spelled):
            return datetime.fromtimestamp(float(spelled), UTC)
        time = _TIME.search(spelled)
        day = _day(spelled[: time.start()] if time else spelled, what, now, local)
        moment = _at(day, *time.groups()) if time else day + timedelta(days=end_of_day)
        return moment.astimezone(UTC)
    raise Invalid(f"{what} is {text[:60]!r}, which is not a time. Write it as 2026-03-31, 2026-03-31 14:30 or 24h.")


def _day(text: str, what: str, now: datetime, local: tzinfo) -> datetime:
    if text in ("today", "yesterday"):
        today = now.astimezone(local).replace(hour=0, minute=0, second=0, microsecond=0)
        return today - timedelta(days=text == "yesterday")
    parts = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", " ".join(re.split(r"[ ,./-]+", text)))
    readings = set()
    for spelling in _DATES:
        # Nobody writes the month first with dots.
        if not ("." in text and spelling == "%m %d %Y"):
            with suppress(ValueError):
                readings.add(datetime.strptime(parts, spelling).replace(tzinfo=local))
    if len(readings) > 1:
        first, second = sorted(readings)
        raise Invalid(f"{what} is {text!r}, which could be {first:%Y-%m-%d} or {second:%Y-%m-%d}. Write one of those.")
    (day,) = readings
    return day


def _at(day: datetime, hour: str, rest: str, half: str | None, offset: str | None) -> datetime:
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    suffix = "" if not offset else "Z" if offset.isalpha() else offset if offset[0] in "+-" else f"+{offset}"
    moment = datetime.fromisoformat(f"{day.date()}T{hours:02}:{rest}{suffix}")
    return moment if moment.tzinfo else moment.replace(tzinfo=day.tzinfo)
