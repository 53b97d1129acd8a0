"""Changing the priority of a live execution."""

from contextlib import suppress
from uuid import UUID

from executions.database import sql
from executions.engine import descendants, store
from executions.engine.descendants import Reach
from executions.engine.step_limits import turns
from executions.errors import Conflict, NotFound
from executions.formats import priorities
from executions.models import Execution


def change(execution_id: UUID, priority: int, reach: Reach = descendants.EVERYTHING) -> tuple[Execution, int]:
    """Returns it and its former priority. Its live descendants follow, or it would only wait for them instead.

    One whose priority is its own, and not inherited, is raised with it but never lowered.
    """
    priorities.check(priority)
    with sql.atomic():
        with store.locked(execution_id, store.NONE) as own:
            execution, former = own.execution, own.execution.priority
            if execution.ended:
                raise Conflict(f"Cannot change the priority of this execution: it has ended as {execution.status}.")
            execution.priority = priority
            turns.follow_priority(execution)
        for child in descendants.walk(execution, reach) if execution.has_children else ():
            follows = child.priority != priority and (child.priority == former or former < priority > child.priority)
            if follows and not child.ended and reach.covers(child.function):
                with suppress(NotFound), store.locked(child.id, store.NONE) as inherited:
                    inherited.execution.priority = priority
                    turns.follow_priority(inherited.execution)
                    inherited.rows += reach.audit("set_priority", child)
    return execution, former
