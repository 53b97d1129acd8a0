"""Concurrency by key: whose turn it is. engine/flow/holding.py says what queueing and admission do to one execution.

Every start and retry joins its concurrency key's queue, and only `admit` moves an execution out of it. That runs after
any commit that may have made room, so it is never called by someone who holds a lock, and `sweep` covers for a process
that died in between.
"""

import logging
from collections.abc import Callable

from executions.database import clock, sql
from executions.database.outages import OUTAGE
from executions.engine import functions, store, writer
from executions.engine.flow import holding, slot_deadlocks
from executions.engine.flow.slot_sql import HOLDS_SLOT, IN_QUEUE, QUEUE_ORDER, QUEUED_CHILD, TABLE
from executions.engine.state import Change, State
from executions.models import Execution, Function, FunctionVersion, Status

logger = logging.getLogger(__name__)
_KEYS_IN_A_SWEEP = 500
_MOVES_IN_A_CALL = 100  # so that no caller is kept for long; the sweep does the rest

_COUNT = f"SELECT count(*) FROM {TABLE} WHERE concurrency_digest = %s AND {HOLDS_SLOT}"
_FIRST = f"concurrency_digest = %s AND {IN_QUEUE} ORDER BY {QUEUE_ORDER} LIMIT 1"
# A slot is an execution's own only from its first invocation. Until then it yields to one that belongs before it.
_OUTRANKED = f"""concurrency_digest = %s AND {HOLDS_SLOT} AND invocations = 0 AND admitted_at IS NOT NULL
    AND (status <> 'RUNNING' OR priority < %s OR (priority = %s AND queued_at > %s))
    ORDER BY status = 'RUNNING', priority, queued_at DESC LIMIT 1"""
# One step in the index for each concurrency key, however long its queue.
_KEY_AFTER = f"SELECT concurrency_digest FROM {TABLE} WHERE concurrency_digest > {{}} AND {IN_QUEUE} ORDER BY 1 LIMIT 1"
_HOLDERS = f"FROM {TABLE} WHERE concurrency_digest = digest AND {HOLDS_SLOT}"
_SWEEP = f"""WITH RECURSIVE queues (digest, number) AS (
        SELECT ({_KEY_AFTER.format("%s")}), 1
        UNION ALL SELECT ({_KEY_AFTER.format("digest")}), number + 1 FROM queues
        WHERE digest IS NOT NULL AND number < {_KEYS_IN_A_SWEEP})
    SELECT digest, (
        SELECT head.status = 'RUNNING' AND f.paused_at IS NULL
            AND (v.max_per_key IS NULL OR v.max_per_key > (SELECT count(*) {_HOLDERS}))
        FROM {TABLE} head JOIN {Function._meta.db_table} f ON f.name = head.function
        JOIN {FunctionVersion._meta.db_table} v ON v.function_id = f.name AND v.version = head.version
        WHERE head.id = (SELECT id FROM {TABLE} WHERE {_FIRST.replace("%s", "digest")})
    ) OR (
        EXISTS (SELECT 1 FROM {TABLE} WHERE concurrency_digest = digest AND {QUEUED_CHILD})
        AND NOT EXISTS (SELECT 1 {_HOLDERS} AND NOT has_children)
    ) FROM queues ORDER BY number"""
_swept_to = ""


def admit_after_commit(digest: str) -> None:
    """The change has committed, so its author must not hear of a failure here."""
    try:
        admit(digest)
    except OUTAGE as error:
        logger.warning("The scheduler will move a concurrency key's queue on: %s", error)


def admit(digest: str) -> bool:
    """Fill this concurrency key's free slots from its queue. False if there was nothing to do."""
    moves = 0
    # Look before taking the lock: a start at the back of a long queue changes nothing.
    while moves < _MOVES_IN_A_CALL and (_next_move(digest) or slot_deadlocks.victims(digest)):
        # One execution in each transaction, so that this never waits for a row's lock while it has another's.
        with sql.atomic():
            if sql.is_postgres():
                sql.run("SELECT pg_advisory_xact_lock(%s)", [int(digest[:15], 16)])
            if move := _next_move(digest):
                _make(*move)
        if not move:
            slot_deadlocks.fail(slot_deadlocks.victims(digest))
        moves += 1
    return moves > 0


def _next_move(digest: str) -> tuple[Execution, Callable[[Change], None]] | None:
    first = next(iter(sql.select(Execution, _FIRST, [digest])), None)
    if first is None or first.status != Status.RUNNING:
        return None
    (version,) = (version for version in functions.versions(first.function) if version.version == first.version)
    if version.function.paused_at:
        return None
    if version.max_per_key is None or sql.run(_COUNT, [digest])[0][0] < version.max_per_key:
        return first, holding.admit
    for outranked in sql.select(Execution, _OUTRANKED, [digest, first.priority, first.priority, first.queued_at]):
        return outranked, holding.put_back
    return None


def _make(execution: Execution, transition: Callable[[Change], None]) -> None:
    """Nothing is written if the execution has been claimed, stopped or paused since it was read."""
    change = Change(State(execution, store.operations(execution, store.OPEN)), clock.now())
    transition(change)
    writer.write(change)


def sweep() -> bool:
    """Move on the queues that nobody else will: after a crash, a raised max_per_key or a function's resume."""
    global _swept_to
    queues = sql.run(_SWEEP, [_swept_to])
    _swept_to = queues[-1][0] or ""
    return sum(admit(digest) for digest, can_move in queues if can_move) > 0
