"""Making the stored schedules agree with the code that the live workers run.

Each worker's row says what its code declares. Only the workers that have a function decide its schedules, and during
a rolling deploy the newer code does. So a rollback needs no step of its own: the older code is all that is left.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial

from django.db import transaction

from executions.database import clock, sql
from executions.errors import Conflict, Invalid, NotFound
from executions.models import LATEST, Function, Process
from executions.models.schedule import Schedule, Source
from executions.schedules import rows, starts
from executions.schedules.declaration import Declared

logger = logging.getLogger(__name__)
_DECLARED = Schedule.objects.filter(source__in=[Source.CODE, Source.TEMPLATE])


def follow_workers() -> None:
    """It only reads, unless something has changed."""
    stored = defaultdict(list)
    for schedule in _DECLARED.filter(removed=False):
        stored[schedule.function].append(schedule)
    wanted = _of_live_workers()
    for function in sorted(stored.keys() | {name for name, declared in wanted.items() if declared}):
        if not _agree(stored[function], wanted.get(function)):
            with sql.atomic():
                _lock(function)
                # Read again, so that a process which was slow to get here puts back nothing older.
                _apply(function, _of_live_workers().get(function))


def adopt(function: str, declared: Sequence[Declared]) -> None:
    """For the test fixture, which has no workers."""
    with sql.atomic():
        _lock(function)
        _apply(function, declared)


def _lock(function: str) -> None:
    list(Function.objects.select_for_update(no_key=True).filter(name=function))


def _of_live_workers() -> dict[str, list[Declared]]:
    """By function: what its highest version declares and, if workers differ on that, what appeared last.

    An old worker that restarts in the middle of a deploy thus changes nothing while another old one is alive.
    """
    appeared: dict[tuple[str, int, str], datetime] = {}
    for worker in Process.objects.live(clock.now()).order_by("started_at"):
        for version_id in worker.functions:
            name, _, version = version_id.partition(":")
            declared = json.dumps((worker.schedules or {}).get(version_id, []))
            appeared.setdefault((name, 0 if version == LATEST else int(version), declared), worker.started_at)
    oldest_first = sorted(appeared, key=lambda code: (code[1], appeared[code]))
    return {name: json.loads(declared) for name, _, declared in oldest_first}


def _agree(stored: list[Schedule], wanted: Sequence[Declared] | None) -> bool:
    if wanted is None:
        return all(schedule.no_worker for schedule in stored)
    present = [rows.declaration_of(schedule) for schedule in stored if not schedule.no_worker]
    return len(stored) == len(wanted) and all(declared in present for declared in wanted)


def _apply(function: str, wanted: Sequence[Declared] | None) -> None:
    """`wanted` is None if no live worker has the function.

    Its workers may be down, or it may have been deleted from the code. Either way its ticks wait for a worker.
    """
    stored = list(_DECLARED.select_for_update().filter(function=function).order_by("removed", "id"))
    matches = _match(stored, wanted or [])
    for index, declared in enumerate(wanted or []):
        schedule = matches.get(index) or rows.new(function, declared)
        if schedule._state.adding and schedule.source == Source.TEMPLATE:
            schedule.paused_at = schedule.created_at
        if schedule._state.adding or schedule.removed or rows.declaration_of(schedule) != declared:
            rows.restore(schedule)
            rows.define(schedule, declared)
            transaction.on_commit(partial(_warn_if_refused, schedule))
        schedule.no_worker = False
        rows.save(schedule)
    for schedule in stored:
        if not schedule.removed and schedule not in matches.values():
            if wanted is None:
                schedule.no_worker = True
            else:
                rows.withdraw(schedule)
            rows.save(schedule)


def _warn_if_refused(schedule: Schedule) -> None:
    """Say so as it is deployed. Otherwise a monthly schedule would fail a month later."""
    try:
        starts.rehearse(schedule)
    except (Conflict, Invalid, NotFound) as refusal:
        message = "The schedule %r of %s will start nothing until it has an input that the function accepts. %s"
        logger.warning(message, schedule.name or schedule.cron, schedule.function, refusal)


def _match(stored: list[Schedule], wanted: Sequence[Declared]) -> Mapping[int, Schedule]:
    """The row that each declaration continues, by its position, so that an edit keeps the pause and the history."""
    likenesses: list[Callable[[Schedule, Declared], bool]] = [
        lambda schedule, declared: bool(schedule.name) and schedule.name == declared["name"],
        lambda schedule, declared: not schedule.name and _same(schedule, declared, "cron", "tz", "input"),
        lambda schedule, declared: not schedule.name and _same(schedule, declared, "cron", "tz"),
        # One that was renamed.
        lambda schedule, declared: not schedule.removed and _same(schedule, declared, "cron", "tz", "input"),
        lambda schedule, declared: not (schedule.removed or schedule.name or declared["name"]),
    ]
    matches: dict[int, Schedule] = {}
    free = list(stored)
    for alike in likenesses:
        for index, declared in enumerate(wanted):
            candidates = (row for row in free if row.source == declared["source"] and alike(row, declared))
            if index not in matches and (schedule := next(candidates, None)):
                matches[index] = schedule
                free.remove(schedule)
    return matches


def _same(schedule: Schedule, declared: Mapping[str, object], *fields: str) -> bool:
    return all(getattr(schedule, field) == declared[field] for field in fields)
