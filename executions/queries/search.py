"""The filters of the executions list, which the admin API and bulk jobs share."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q

from executions.database import clock
from executions.errors import Forbidden, Invalid
from executions.formats import times
from executions.models import Execution, Status, WaitingFor
from executions.models.execution import FAILING, INCOMPLETE, ExecutionQuerySet
from executions.models.fields import unescape
from executions.queries import matching, places

OVERDUE_AFTER = timedelta(seconds=30)
TEXT_CHARS = 1024
_YES_OR_NO = {"yes": True, "true": True, "1": True, "on": True, "no": False, "false": False, "0": False, "off": False}
_WAITS = [*WaitingFor.values, "worker", "held", "anything", "nothing"]
_HELD = [WaitingFor.START.value, WaitingFor.SLOT.value, WaitingFor.LIMIT.value]
# As `step` or `error_type`: executions that have none.
NONE = "(none)"
WILL_TIME_OUT = Q(outlasts_deadline=True, status=Status.RUNNING)
# What comes before the name in a function's whole or partial ARN.
_ARN_PREFIX = re.compile(r"^.*?:function:")


@dataclass(frozen=True)
class Filters:
    """Each field is the query parameter of the same name."""

    q: str = ""  # a name, id, ARN, error text or `field=value`
    function: str = ""
    version: str = ""
    status: tuple[str, ...] = ()
    waiting_for: str = ""
    since: datetime | None = None  # started at or after
    until: datetime | None = None  # started before
    ended_since: datetime | None = None
    step: str = ""  # where it waits or failed
    at: str = ""  # a place on its function's map
    error_type: str = ""
    concurrency_key: str = ""
    failing: bool | None = None  # failed, timed out, retrying a step or interrupted, and not marked as handled
    handled: bool | None = None
    incomplete: bool | None = None  # succeeded with failed or unfinished map items
    overdue: bool | None = None
    will_time_out: bool | None = None  # its wait ends after its deadline
    on_hold: bool | None = None
    parent: UUID | None = None

    @classmethod
    def parse(cls, parameters: Mapping[str, Any]) -> "Filters":
        """From a QueryDict or a dictionary. `tz` is the zone of times that name none; other names are ignored."""
        text = {name: _text(parameters, name) for name in (*NAMES, "tz")}
        local = times.zone(text["tz"])
        since, until, ended_since = (
            times.parse(text[name], name.capitalize(), clock.now(), local, end_of_day=name == "until")
            if text[name]
            else None
            for name in ("since", "until", "ended_since")
        )
        if since and until and since >= until:
            raise Invalid(f"The time range ends before it starts: it is from {text['since']} until {text['until']}.")
        function, _, version = _ARN_PREFIX.sub("", text["function"]).partition(":")
        statuses = [_one_of(word, Status.values, "status") for word in text["status"].split(",") if word.strip()]
        return cls(
            q=text["q"],
            function=function,
            version=(text["version"] or version).upper().removeprefix("V"),
            status=tuple(dict.fromkeys(statuses)),
            waiting_for=text["waiting_for"] and _one_of(text["waiting_for"], _WAITS, "waiting_for"),
            since=since,
            until=until,
            ended_since=ended_since,
            step=text["step"],
            at=text["at"].lower(),
            error_type=text["error_type"],
            concurrency_key=text["concurrency_key"],
            failing=_yes_or_no(text, "failing"),
            handled=_yes_or_no(text, "handled"),
            incomplete=_yes_or_no(text, "incomplete"),
            overdue=_yes_or_no(text, "overdue"),
            will_time_out=_yes_or_no(text, "will_time_out"),
            on_hold=_yes_or_no(text, "on_hold"),
            parent=_id(text["parent"]) if text["parent"] else None,
        )

    def as_query(self) -> dict[str, str]:
        """The filters that are set, as text that `parse` reads back."""
        return {name: _spelled(value) for name, value in asdict(self).items() if value or value is False}

    def apply(self, rows: ExecutionQuerySet, *, sees_data: bool) -> ExecutionQuerySet:
        """Narrows `rows`. Without `sees_data`, nothing may be learnt about errors or search fields."""
        if self.error_type and not sees_data:
            raise Forbidden("Filtering by error needs permission to see payloads and errors.")
        if self.concurrency_key and not sees_data:
            raise Forbidden("Filtering by concurrency key needs permission to see payloads.")
        functions = matching.functions_named(self.function) if self.function else []
        if self.version:
            rows = matching.on_version(rows, self.version, functions)
        wanted: dict[str, Any] = {
            "function__in": functions,
            "status__in": self.status,
            "id__gte": self.since and Execution.first_id_at(self.since),
            "id__lt": self.until and Execution.first_id_at(self.until),
            "ended_at__gte": self.ended_since,
            "parent_id": self.parent,
        }
        rows = rows.filter(**{lookup: value for lookup, value in wanted.items() if value})
        if self.concurrency_key:
            rows = matching.with_concurrency_key(rows, self.concurrency_key)
        for column, text in (("current_name", self.step), ("error_type", self.error_type)):
            if text:
                rows = rows.filter(**{column: "" if text == NONE else unescape(text)})
        for condition, flag in (
            (FAILING, self.failing),
            (Q(handled_at__isnull=False), self.handled),
            (INCOMPLETE, self.incomplete),
            (overdue(clock.now()), self.overdue),
            (WILL_TIME_OUT, self.will_time_out),
            (Q(on_hold=True), self.on_hold),
        ):
            if flag is not None:
                rows = rows.filter(condition if flag else ~condition)
        if self.waiting_for:
            rows = rows.filter(waiting(self.waiting_for))
        if self.q:
            rows = matching.search(rows, self.q, sees_data=sees_data)
        return places.executions_at(rows, self.at) if self.at else rows


NAMES = tuple(field.name for field in fields(Filters))


def overdue(now: datetime) -> Q:
    """The scheduler, or a worker, should have taken it some time ago."""
    late = now - OVERDUE_AFTER
    return Q(status=Status.RUNNING) & (Q(due_at__lt=late) | Q(ready_at__lt=late, token__isnull=True))


def waiting(kind: str) -> Q:
    if kind == "worker":
        return Q(status=Status.RUNNING, token__isnull=True, ready_at__lte=clock.now())
    if kind == "nothing":
        # The same rows as an empty `waiting_for`, said in the terms of the engine's own indexes.
        queued = Q(token__isnull=True, ready_at__isnull=False) & ~Q(waiting_for=WaitingFor.RECOVERY)
        return Q(status=Status.RUNNING) & (Q(token__isnull=False, waiting_for="") | queued)
    waits = Q(status=Status.RUNNING, waiting_for__in=WaitingFor.values)  # the condition of the index that holds them
    return waits if kind == "anything" else waits & Q(waiting_for__in=_HELD if kind == "held" else [kind])


def _text(parameters: Mapping[str, Any], name: str) -> str:
    value = parameters.getlist(name) if name == "status" and hasattr(parameters, "getlist") else parameters.get(name)
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)
    if len(text) > TEXT_CHARS:
        raise Invalid(f"The filter {name} has {len(text):,} characters; the limit is {TEXT_CHARS:,}.")
    if re.search("[\x00\ud800-\udfff]", text):
        raise Invalid(f"The filter {name} holds a NUL byte or a lone surrogate.")
    # Step names and error types come from links, and may really end in a space.
    return text if name in ("step", "error_type") else text.replace("\ufeff", "").strip()


def _one_of(word: str, choices: Collection[str], name: str) -> str:
    for choice in choices:
        if re.sub(r"[\s_-]", "", word).lower() == choice.replace("_", "").lower():
            return choice
    raise Invalid(f"The filter {name} must be one of {', '.join(choices)}, not {word.strip()[:60]!r}.")


def _yes_or_no(text: Mapping[str, str], name: str) -> bool | None:
    return _YES_OR_NO[_one_of(text[name], _YES_OR_NO, name)] if text[name] else None


def _id(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise Invalid(f"The filter parent must be an execution id, not {text[:60]!r}.") from None


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.isoformat()
    return ",".join(value) if isinstance(value, tuple) else str(value)
