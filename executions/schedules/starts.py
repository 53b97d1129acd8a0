"""Starting a tick's execution: its name, its input and its entry in the audit trail."""

import json
import logging
import re
from datetime import datetime
from uuid import UUID, uuid5

from django.db import transaction

from executions import conf
from executions.database import clock, sql
from executions.engine.starting import start as starting
from executions.errors import Conflict, Invalid, NotFound
from executions.models import AuditEntry, Execution
from executions.models.schedule import Cause, Outcome, Schedule, Source, Tick
from executions.schedules import missed_ticks

logger = logging.getLogger(__name__)
ACTOR = "system:schedule"
_DUPLICATE = "An earlier execution has the same idempotency key or name."


def start(schedule: Schedule, tick: Tick) -> None:
    """In the transaction that holds the schedule's lock, so that the tick and its execution commit together."""

    def audited(execution: Execution) -> list[AuditEntry]:
        entry = AuditEntry(at=clock.now(), actor=tick.requested_by or ACTOR, action="start")
        entry.function, entry.execution_id = execution.function, execution.id
        entry.details = {"schedule": str(schedule.id), "tick": _iso(tick.at)}
        return [entry]

    try:
        with sql.atomic():
            name = _name(schedule, tick.at)
            started = starting.start(schedule.function, _input(schedule, tick.at), name=name, if_created=audited)
    except (Conflict, Invalid, NotFound) as refusal:
        tick.outcome, tick.detail = Outcome.REFUSED, str(refusal)
        # Without the reason, which may quote the input.
        message = "%s refused the start for %s. The page of the schedule %s says why."
        logger.warning(message, schedule.function, _iso(tick.at), schedule.id)
    else:
        if started.created:
            tick.outcome, tick.execution_id = Outcome.STARTED, started.execution.id
            schedule.last_run, schedule.last_run_is_backfill = name, tick.cause == Cause.BACKFILL
        else:
            tick.outcome, tick.detail = Outcome.REFUSED, _DUPLICATE
    tick.save()
    if tick.outcome == Outcome.REFUSED and tick.cause == Cause.CLOCK:
        missed_ticks.note(schedule, "refused", tick.at)


def rehearse(schedule: Schedule) -> None:
    """Raise now whatever refusal each of its ticks would meet, such as for an input that lacks a field."""
    with sql.atomic():
        starting.start(schedule.function, _input(schedule, clock.now()))
        transaction.set_rollback(True)


def _name(schedule: Schedule, at: datetime) -> str:
    fraction = f"-{at:%f}" if at.microsecond else ""
    return f"{schedule.name[:30].replace('.', '-') or 'schedule'}-{at:%Y%m%dT%H%M%SZ}{fraction}-{schedule.id.hex[-8:]}"


def _iso(at: datetime) -> str:
    return at.isoformat(timespec="seconds").replace("+00:00", "Z")


def _input(schedule: Schedule, at: datetime) -> str:
    if schedule.source == Source.TEMPLATE:
        return _as_on_aws(schedule, _iso(at), uuid5(schedule.id, at.isoformat()))
    return schedule.input or json.dumps({"time": _iso(at)})


def _as_on_aws(schedule: Schedule, time: str, event_id: UUID) -> str:
    """A template's handler was written for EventBridge's event, or for an Input with its placeholders filled in."""
    arn = f"arn:aws:scheduler:{conf.region()}:{conf.account()}:schedule/default/{schedule.name}"
    if schedule.input:
        values = {"scheduled-time": time, "execution-id": str(event_id), "attempt-number": "1", "schedule-arn": arn}
        return re.sub(r"<aws\.scheduler\.([a-z-]+)>", lambda match: values.get(match[1], match[0]), schedule.input)
    event = {
        "version": "0",
        "id": str(event_id),
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": conf.account(),
        "time": time,
        "region": conf.region(),
        "resources": [arn],
        "detail": {},
    }
    return json.dumps(event)
