"""Declaring a schedule in code, and checking any schedule's options. Importing this needs no Django set-up."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypedDict

from executions import limits
from executions.formats import payloads, typed_json
from executions.schedules import timing
from executions.schedules.timing import BadSchedule

OverlapName = Literal["skip", "queue", "allow"]
_NAME = re.compile(r"[a-zA-Z0-9_.-]{0,64}")


class Declared(TypedDict):
    """A schedule as plain JSON, which is how a worker tells the database of it. The keys are the model's fields."""

    name: str
    cron: str
    tz: str
    overlap: str
    input: str | None
    source: str
    starts_at: str | None
    ends_at: str | None


def checked(
    cron: str,
    tz: str = "UTC",
    overlap: str = "skip",
    input: str | None = None,
    name: str = "",
    *,
    source: str = "code",
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
) -> Declared:
    """`input` is JSON text."""
    cron, tz, name = timing.clean_expression(cron), timing.clean_zone(tz), name.strip()
    if timing.read(cron, tz).first_after(datetime(1970, 1, 1, tzinfo=UTC)) is None:
        raise BadSchedule(f"{cron!r} names a date that does not exist.")
    if overlap.strip().lower() not in ("skip", "queue", "allow"):
        raise BadSchedule(f"overlap must be skip, queue or allow, not {overlap[:40]!r}.")
    if not _NAME.fullmatch(name):
        raise BadSchedule(f"The schedule's name {name[:80]!r} must be up to 64 letters, digits, dots, - and _.")
    if input := (input or "").removeprefix("\ufeff").strip() or None:
        payloads.check_size(input, limits.SCHEDULE_INPUT_BYTES, "The schedule's input")
        payloads.parse(input, "The schedule's input")
    return Declared(
        name=name,
        cron=cron,
        tz=tz,
        overlap=overlap.strip().lower(),
        input=input,
        source=source,
        starts_at=starts_at.isoformat() if starts_at else None,
        ends_at=ends_at.isoformat() if ends_at else None,
    )


class Cron:
    """Starts a function at the times of a cron expression: `schedule=Cron("30 2 * * *", tz="Europe/Paris")`."""

    def __init__(
        self,
        expression: str,
        tz: str = "UTC",
        *,
        overlap: OverlapName = "skip",
        input: Any = payloads.ABSENT,
        name: str = "",
    ) -> None:
        typed_json.check_decimals(typed_json.decimal_places(input), what="The schedule's input")
        text = payloads.serialize(input, "The schedule's input")
        # str() lets `tz` be a ZoneInfo, and gives any other type the message that names it.
        self.declared = checked(str(expression), str(tz), str(overlap), text, str(name))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.declared['cron']} ({self.declared['tz']})>"


class Every(Cron):
    """Starts a function at a fixed pace. The interval is a timedelta, a number of seconds, or text such as "15 min"."""

    def __init__(
        self,
        interval: timedelta | float | str,
        *,
        overlap: OverlapName = "skip",
        input: Any = payloads.ABSENT,
        name: str = "",
    ) -> None:
        length = interval.total_seconds() if isinstance(interval, timedelta) else interval
        if isinstance(length, str):
            expression = f"every {length}"
        else:
            expression = timing.every(int(length)) if length >= 1 and length % 1 == 0 else f"every {length} seconds"
        super().__init__(expression, overlap=overlap, input=input, name=name)


Schedules = Cron | Declared | Sequence[Cron | Declared] | None


def listed(schedule: Schedules) -> tuple[Declared, ...]:
    """A function's `schedule=` option."""
    found: list[Declared] = []
    given: Sequence[Any] = schedule if isinstance(schedule, list | tuple) else [] if schedule is None else [schedule]
    for each in given:
        declared: Any = each.declared if isinstance(each, Cron) else each
        if not isinstance(declared, dict) or declared.keys() != Declared.__required_keys__:
            raise BadSchedule(f"schedule takes Cron(...), Every(...) or a list of them, not {each!r}.")
        if declared in found or any(other["name"] and other["name"] == declared["name"] for other in found):
            raise BadSchedule(f"the schedule {declared['name'] or declared['cron']!r} is declared twice.")
        found.append(Declared(**declared))  # type: ignore[typeddict-item]
    return tuple(found)
