"""Storing what a limit allows: what the code declares, and what an admin sets in its place."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from executions.database import clock, sql
from executions.formats import bounds
from executions.formats.bounds import Bounds
from executions.models.step_limit import LimitQueue, StepLimit, Turn

logger = logging.getLogger(__name__)
_REMEMBERED = 20


def publish(declared: Iterable[tuple[str, Bounds]]) -> None:
    """As a worker starts. Old versions of a function may run beside new ones, so the strictest declaration holds."""
    by_name = defaultdict(list)
    for name, each in set(declared):
        by_name[name].append(each)
    for name, found in sorted(by_name.items()):
        chosen = bounds.strictest(found)
        if len(found) > 1:
            logger.warning("Limit %r is declared with different bounds. The strictest hold: %s.", name, chosen)
        with sql.atomic():
            row = _store(name, chosen)
            latest = [list(each) for each in {chosen, *found}]
            row.published = [each for each in row.published or () if each not in latest][-_REMEMBERED:] + latest
            row.save(update_fields=["published"])


def in_force(name: str, in_code: Bounds, function: str) -> Bounds:
    """As a step uses the limit. This stores one that no worker saw at its start, such as one made in a handler.

    An old worker that is still running after a deploy does not bring its own bounds back.
    """
    for row in sql.select(StepLimit, "t.name = %s", [name]):
        published = row.published or ()
        if list(in_code) in published and list(row.in_code) in published:
            in_code = row.in_code
        if row.in_code == in_code and function in (row.functions or ()):
            return row.in_force
    with sql.atomic():
        row = _store(name, in_code)
        row.functions = sorted({*(row.functions or ()), function})
        row.save(update_fields=["functions"])
    return row.in_force


def _store(name: str, in_code: Bounds) -> StepLimit:
    columns = {f"{option}_in_code": value for option, value in in_code._asdict().items()}
    StepLimit.objects.bulk_create([StepLimit(name=name, **columns)], ignore_conflicts=True)
    return change(name, columns)


def change(name: str, columns: Mapping[str, float | None]) -> StepLimit:
    """In a transaction. It applies to every step that has not begun, even one that the old bounds have called."""
    row = StepLimit.objects.select_for_update().get(name=name)
    before = row.in_force
    for column, value in columns.items():
        setattr(row, column, value)
    row.save(update_fields=list(columns))
    if row.in_force != before:
        queues = LimitQueue.objects.filter(name=name)
        queues.update(due_at=clock.now().timestamp())
        Turn.objects.filter(queue__in=queues.values("id"), state="CALLED").update(state="WAITING")
    return row
