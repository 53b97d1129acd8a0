"""Finding invoked executions that queue for a slot which can only come free after they have run.

A concurrency key is stuck when each of its holders waits, through any number of invokes, for an execution that queues
on a stuck key. That covers a function that invokes itself, several parents that fill all the slots between them, and
two functions that invoke each other.
"""

from contextlib import suppress
from uuid import UUID

from executions.database import sql
from executions.engine import after_end, ending, store
from executions.engine.flow.slot_sql import HOLDS_SLOT, QUEUED_CHILD, TABLE
from executions.errors import NotFound, error_object
from executions.models import Execution, FunctionVersion, Operation, Status

DEADLOCK = "Execution.ConcurrencyDeadlock"
_MESSAGE = (
    "This execution could never start: every slot of its concurrency key is held by an execution that waits for it, "
    "or for another that cannot start. Give the invoked execution another concurrency key, or move its work to a "
    "function that has none."
)
_ANY_QUEUED_CHILD = f"SELECT 1 FROM {TABLE} WHERE concurrency_digest = %s AND {QUEUED_CHILD} LIMIT 1"
_QUEUED_BELOW = f"""id IN (
    WITH RECURSIVE below (id) AS (
        SELECT id FROM {TABLE} WHERE id = %s
        UNION SELECT o.child_id FROM below JOIN {TABLE} caller ON caller.id = below.id AND caller.ended_at IS NULL
        JOIN {Operation._meta.db_table} o ON o.execution_id = below.id
        WHERE o.child_id IS NOT NULL AND o.status = 'STARTED' AND NOT o.abandoned AND NOT o.discarded)
    SELECT id FROM below) AND waiting_for = 'slot'"""


def victims(digest: str) -> list[Execution]:
    """Those in this concurrency key's queue that must fail so that one holder, the newest, can go on."""
    if not sql.run(_ANY_QUEUED_CHILD, [digest]):
        return []
    waits = _stuck(_explore(digest))
    # Only a cycle counts. A queue that merely stands behind one moves again when the cycle is broken.
    in_cycle = {
        holder: own
        for reached in _reachable(waits, digest)
        for holder, queued in waits[reached].items()
        if (own := [execution for execution in queued if execution.concurrency_digest == digest])
    }
    return in_cycle[max(in_cycle)] if in_cycle else []


# By concurrency key, and then by holder: the queued executions that the holder waits for.
_Waits = dict[str, dict[UUID, list[Execution]]]


def _explore(digest: str) -> _Waits:
    waits: _Waits = {}
    pending = {digest}
    while pending:
        digest = pending.pop()
        waits[digest] = _waits_of_holders(digest)
        pending |= _awaited_keys(waits[digest]) - waits.keys()
    return waits


def _waits_of_holders(digest: str) -> dict[UUID, list[Execution]]:
    """Empty if the concurrency key has a free slot, or a holder that can end without any queue moving."""
    holders = sql.select(Execution, f"concurrency_digest = %s AND {HOLDS_SLOT}", [digest])
    if not holders or not all(holder.has_children for holder in holders):
        return {}
    declared = FunctionVersion.objects.filter(function=holders[0].function)
    queueing = Execution.objects.filter(concurrency_digest=digest, waiting_for="slot", awaited=True)
    limits = declared.filter(version__in=queueing.values("version")).values_list("max_per_key", flat=True)
    if all(limit is None or limit > len(holders) for limit in limits):
        return {}
    found = {}
    for holder in holders:
        if not (queued := sql.select(Execution, _QUEUED_BELOW, [holder.id])):
            return {}
        found[holder.id] = queued
    return found


def _awaited_keys(holders: dict[UUID, list[Execution]]) -> set[str]:
    return {execution.concurrency_digest or "" for queued in holders.values() for execution in queued}


def _stuck(waits: _Waits) -> _Waits:
    """Take away the concurrency keys that can move, and then those that only waited for them, until none is left."""
    while True:
        left = {
            digest: holders
            for digest, holders in waits.items()
            if holders and all(any(row.concurrency_digest in waits for row in queued) for queued in holders.values())
        }
        if len(left) == len(waits):
            return left
        waits = left


def _reachable(waits: _Waits, digest: str) -> set[str]:
    reached, pending = set[str](), {digest} & waits.keys()
    while pending:
        reached.add(digest := pending.pop())
        pending |= (_awaited_keys(waits[digest]) & waits.keys()) - reached
    return reached


def fail(executions: list[Execution]) -> None:
    """Their callers get the error from their invokes, as they would any child's."""
    ended = []
    with sql.atomic():  # together, or the first one's end would set off a search of its own
        for execution in sorted(executions, key=lambda execution: execution.id):
            with suppress(NotFound), store.locked(execution.id) as change:
                if change.execution.queued_for_slot:
                    ending.end_execution(change, Status.FAILED, error=error_object(DEADLOCK, _MESSAGE))
                    ended.append(change.execution)
        for execution in ended:
            after_end.on_commit(execution)
