"""Claiming an execution for one invocation, and keeping or losing the claim.

When a worker dies, nothing says which of its executions was to blame, if any. So those that keep losing their workers
are separated: first a worker takes only one such suspect at a time, and then a suspect gets a worker to itself. Only
an execution that goes on losing workers there is failed.
"""

import json
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

from django.db import IntegrityError

from executions import limits
from executions.database import clock, sql
from executions.engine import ending, store
from executions.engine.ending import Outcome
from executions.engine.state import Change
from executions.errors import error_object
from executions.models import Execution, Function

LEASE = timedelta(seconds=8)
# After a lease has run out its holder gets this long again, counted from a moment when the database was writable.
GRACE = timedelta(seconds=4)

_TABLE = Execution._meta.db_table
_READY = "ready_at IS NOT NULL AND status = 'RUNNING' AND token IS NULL AND ready_at <= %s AND deadline > %s"
_APART, _ALONE = limits.LOST_WORKERS_BEFORE_RUNNING_APART, limits.LOST_WORKERS_BEFORE_RUNNING_ALONE
# PostgreSQL plans a prepared statement afresh each time if its parameters' values make the plan look cheaper, and
# planning a claim costs more than running it. A parameter in a subquery of its own is one that the planner cannot see.
_UNSEEN = "(SELECT %s)"
_ON_WORKER = f"SELECT 1 FROM {_TABLE} WHERE worker = {_UNSEEN} AND token IS NOT NULL"
# The order makes the last line use the index of invoked executions. With EXISTS, a generic plan scans the table.
_FITS_WORKER = f"""NOT EXISTS ({_ON_WORKER} AND lost_workers >= {_APART} AND lost_workers >= {_ALONE})
    AND (lost_workers < {_APART} OR NOT EXISTS ({_ON_WORKER} AND lost_workers >= {_APART}))
    AND (lost_workers < {_ALONE} OR ({_ON_WORKER} ORDER BY function LIMIT 1) IS NULL)"""
_TAKE = f"""UPDATE {_TABLE} SET token = {{new_token}}, worker = %s, invoked_at = %s, lease_until = %s,
    due_at = CASE WHEN due_at < %s THEN due_at ELSE %s END, ready_at = NULL, invocations = invocations + 1,
    revision = revision + 1, claim_revision = revision + 1, waiting_for = '', waiting_since = NULL,
    worker_draining = FALSE"""
_TAKE_POSTGRES = _TAKE.format(new_token="replace(gen_random_uuid()::text, '-', '')")
_TAKE_SQLITE = _TAKE.format(new_token="lower(hex(randomblob(16)))")
_IN_TURN = f"{_READY} AND {_FITS_WORKER} ORDER BY priority DESC, ready_at"
MOST_AT_ONCE = 32
# Of the first function in the list that has ready executions: the oldest of those with the highest priority. Whether
# a suspect fits depends on what else is taken, so a batch that would hold one is cut to its first execution.
# The constant limit is for the planner, which takes a parameter there to mean a tenth of the table.
_CLAIM_POSTGRES = f"""{_TAKE_POSTGRES} WHERE id = ANY((
    SELECT batch.ids FROM unnest(string_to_array({_UNSEEN}, ' ')) wanted, LATERAL (
        SELECT CASE WHEN max(lost_workers) >= {_APART} THEN (array_agg(id))[1:1] ELSE array_agg(id) END ids
        FROM (SELECT * FROM (
            SELECT id, lost_workers FROM {_TABLE}
            WHERE function = split_part(wanted, ':', 1) AND version = split_part(wanted, ':', 2) AND {_IN_TURN}
            LIMIT {MOST_AT_ONCE} FOR UPDATE SKIP LOCKED) oldest LIMIT split_part(wanted, ':', 3)::integer) few) batch
    WHERE batch.ids IS NOT NULL LIMIT 1)::uuid[]) RETURNING {sql.columns(Execution)}, {store.SHORT_FIRST_EVENT}"""
_READY_SQLITE = f"{_TABLE} INDEXED BY durable_execution_ready"
_FIND_SQLITE = f"""SELECT wanted.key FROM json_each(%s) wanted WHERE EXISTS (
    SELECT 1 FROM {_READY_SQLITE} WHERE function = json_extract(wanted.value, '$[0]')
    AND version = json_extract(wanted.value, '$[1]') AND {_READY} AND {_FITS_WORKER}) LIMIT 1"""
_CLAIM_SQLITE = f"""{_TAKE_SQLITE} WHERE id IN (
    WITH oldest AS (SELECT id, lost_workers FROM {_READY_SQLITE} WHERE function = %s AND version = %s AND {_IN_TURN}
        LIMIT %s)
    SELECT id FROM oldest LIMIT (SELECT CASE WHEN max(lost_workers) >= {_APART} THEN 1 ELSE -1 END FROM oldest))
    RETURNING {sql.columns(Execution)}"""
# Each takes a list of claims, as [id, token] in JSON. A row that someone has locked must not cost others their leases.
_HELD_POSTGRES = f"""FROM (SELECT (pair ->> 0)::uuid id, pair ->> 1 token FROM jsonb_array_elements(%s::jsonb) pair) c,
    LATERAL (SELECT id, token, kill FROM {_TABLE} WHERE id = c.id AND token = c.token LIMIT 1 {{lock}}) t"""
_HELD_SQLITE = f"""FROM json_each(%s) c CROSS JOIN {_TABLE} t
    ON t.id = json_extract(c.value, '$[0]') AND t.token = json_extract(c.value, '$[1]')"""
_EXTEND = f"UPDATE {_TABLE} SET lease_until = %s, lease_lapsed = FALSE WHERE id"
_EXTEND_POSTGRES = f"""{_EXTEND} = ANY(ARRAY(SELECT t.id {_HELD_POSTGRES.format(lock="FOR NO KEY UPDATE SKIP LOCKED")}))
    RETURNING token, kill"""
_EXTEND_SQLITE = f"{_EXTEND} IN (SELECT t.id {_HELD_SQLITE}) RETURNING token, kill"
_LOOK_POSTGRES = f"SELECT t.token, t.kill {_HELD_POSTGRES.format(lock='')}"
_LOOK_SQLITE = f"SELECT t.token, t.kill {_HELD_SQLITE}"
# A worker with more invocations than this extends each lease only once it has run for a while.
_FEW, _RENEW_AFTER = 50, timedelta(seconds=2)


class Wanted(NamedTuple):
    function: str
    version: str
    max_concurrency: int | None = None
    most: int = 1  # to claim, up to MOST_AT_ONCE


def claim(worker: str, wanted: Sequence[Wanted]) -> Execution | None:
    """Take a ready execution of the first of these functions that has one."""
    return next(iter(claim_many(worker, [entry._replace(most=1) for entry in wanted])), None)


def claim_many(worker: str, wanted: Sequence[Wanted]) -> list[Execution]:
    """Take ready executions of the first of these functions that has any."""
    for limited, group in groupby(wanted, key=lambda entry: entry.max_concurrency and entry):
        try:
            claimed = _take_within_limit(worker, limited) if limited else _take(worker, list(group))
        except IntegrityError:  # a claim that was given up for lost has just taken a suspect, and this was a second
            return []
        if claimed:
            return sorted(claimed, key=lambda execution: (-execution.priority, execution.id))
    return []


def _take(worker: str, wanted: list[Wanted]) -> list[Execution]:
    now = clock.now()
    taking = [worker, now, *[now + LEASE] * 3]
    conditions = [now, now, *[worker] * 3]
    if sql.is_postgres():
        names = " ".join(f"{entry.function}:{entry.version}:{entry.most}" for entry in wanted)
        return store.with_first_events(sql.run(_CLAIM_POSTGRES, [*taking, names, *conditions]))
    # Look first: even an update that finds nothing would queue for the write lock.
    while found := sql.run(_FIND_SQLITE, [json.dumps(wanted), *conditions]):
        function, version, _, most = wanted[found[0][0]]
        if rows := sql.run(_CLAIM_SQLITE, [*taking, function, version, *conditions, most]):
            return sql.read(Execution, rows)
    return []


def _take_within_limit(worker: str, wanted: Wanted) -> list[Execution]:
    now = clock.now()
    ready = f"function = %s AND version = %s AND {_READY}"
    if not sql.exists(Execution, ready, "priority DESC, ready_at", wanted.function, wanted.version, now, now):
        return []
    with sql.atomic():
        Function.objects.select_for_update(no_key=sql.is_postgres()).get(name=wanted.function)
        running = Execution.objects.filter(function=wanted.function, token__isnull=False).count()
        most = min(wanted.most, (wanted.max_concurrency or 0) - running)
        return _take(worker, [wanted._replace(most=most)]) if most > 0 else []


def renew(claimed: Sequence[Execution]) -> set[str | None]:
    """Extend these leases. Returns the tokens of the invocations that may go on; the others must be killed.

    No lock outlasts a statement, so checkpoints do not wait for this process.
    """
    extend, look = (_EXTEND_POSTGRES, _LOOK_POSTGRES) if sql.is_postgres() else (_EXTEND_SQLITE, _LOOK_SQLITE)
    until = clock.now() + LEASE
    due = [row for row in claimed if len(claimed) <= _FEW or (row.lease_until or until) <= until - _RENEW_AFTER]
    kill = dict(sql.run(extend, [until, _as_json(due)])) if due else {}
    for row in due:
        if row.token in kill:
            row.lease_until = until
    if others := [row for row in claimed if row.token not in kill]:
        kill |= dict(sql.run(look, [_as_json(others)]))
    released = [row for row in others if row.token not in kill]
    finished = _finished(released)
    if taken_away := [row.id for row in released if row.token not in finished]:
        # This worker is alive after all, so it was cut off from the database and no execution killed it.
        with sql.atomic():
            suspected = Execution.objects.filter(id__in=taken_away, lost_workers__gt=0)
            free = list(suspected.select_for_update(skip_locked=True).values_list("id", flat=True))
            Execution.objects.filter(id__in=free).update(lost_workers=0)
    return finished | {token for token, killed in kill.items() if not killed}


def _as_json(claimed: list[Execution]) -> str:
    return json.dumps([(row.id.hex, row.token) for row in claimed])


def _finished(released: list[Execution]) -> set[str | None]:
    """Of claims whose token is gone, those that their own invocations gave up, and that are only tidying up now.

    Nobody else can take a token before its lease has run out.
    """
    rows = Execution.objects.filter(id__in=[row.id for row in released]).values_list("id", "invocations", "token")
    ended = {execution_id: invocations - (token is not None) for execution_id, invocations, token in rows}
    now = clock.now()
    return {
        row.token
        for row in released
        if row.lease_until and row.lease_until > now and ended.get(row.id, 0) >= row.invocations
    }


def note_draining(worker: str) -> None:
    """The worker has been asked to stop. If a deploy kills it before it is done, its executions are not to blame."""
    running = Execution.objects.filter(worker=worker, token__isnull=False).values_list("id", flat=True)
    with sql.atomic():
        running.filter(id__in=running.select_for_update(skip_locked=True)).update(worker_draining=True)
    # Waiting for one lock at a time, since a stop takes several in an order of its own.
    for execution_id in list(running.filter(worker_draining=False)):
        running.filter(id=execution_id).update(worker_draining=True)


def expire(change: Change, *, stalled: bool) -> None:
    """Take the execution from a worker that has gone silent. Needs every open operation in the state.

    A stalled database stops renewals too, so finding a lapsed lease at first only starts the grace period.
    """
    execution = change.execution
    if execution.lease_until is None or execution.lease_until > change.now:
        return
    if stalled or not execution.lease_lapsed:
        execution.lease_until, execution.lease_lapsed = change.now + GRACE, True
    else:
        error = error_object(ending.WORKER_LOST, f"Worker {execution.worker} stopped renewing its lease.")
        ending.end_invocation(change, Outcome("INTERRUPTED", error=error))
