"""Claiming an execution for one invocation, and keeping or losing the claim.

When a worker dies, nothing says which of its executions was to blame, if any. So those that keep losing their workers
are separated: first a worker takes only one such suspect at a time, and then a suspect gets a worker to itself. Only
an execution that goes on losing workers there is failed.
"""

import json
import secrets
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

from django.db import IntegrityError

from executions import limits
from executions.database import clock, sql
from executions.engine import ending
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
_FITS_WORKER = f"""NOT EXISTS ({_ON_WORKER} AND lost_workers >= {_APART} AND lost_workers >= {_ALONE})
    AND (lost_workers < {_APART} OR NOT EXISTS ({_ON_WORKER} AND lost_workers >= {_APART}))
    AND (lost_workers < {_ALONE} OR NOT EXISTS ({_ON_WORKER}))"""
_TAKE = f"""UPDATE {_TABLE} SET token = %s, worker = %s, invoked_at = %s, lease_until = %s,
    due_at = CASE WHEN due_at < %s THEN due_at ELSE %s END, ready_at = NULL, invocations = invocations + 1,
    revision = revision + 1, claim_revision = revision + 1, waiting_for = '', waiting_since = NULL,
    worker_draining = FALSE"""
# Of the first function in the list that has a ready execution: the oldest of those with the highest priority.
_CLAIM_POSTGRES = f"""{_TAKE} WHERE id = (
    SELECT oldest.id FROM unnest(string_to_array({_UNSEEN}, ' ')) wanted, LATERAL (
        SELECT id FROM {_TABLE}
        WHERE function = split_part(wanted, ':', 1) AND version = split_part(wanted, ':', 2) AND {_READY}
        AND {_FITS_WORKER} ORDER BY priority DESC, ready_at LIMIT 1 FOR UPDATE SKIP LOCKED) oldest
    LIMIT 1) RETURNING {sql.columns(Execution)}"""
_FIND_SQLITE = f"""SELECT oldest FROM (
    SELECT (SELECT id FROM {_TABLE} INDEXED BY durable_execution_ready
            WHERE function = json_extract(wanted.value, '$[0]') AND version = json_extract(wanted.value, '$[1]')
            AND {_READY} AND {_FITS_WORKER} ORDER BY priority DESC, ready_at LIMIT 1) oldest
    FROM json_each(%s) wanted) WHERE oldest IS NOT NULL LIMIT 1"""
_CLAIM_SQLITE = f"{_TAKE} WHERE id = ({_FIND_SQLITE}) RETURNING {sql.columns(Execution)}"


class Wanted(NamedTuple):
    function: str
    version: str
    max_concurrency: int | None = None


def claim(worker: str, wanted: Sequence[Wanted]) -> Execution | None:
    """Take a ready execution of the first of these functions that has one."""
    for limited, group in groupby(wanted, key=lambda entry: entry.max_concurrency and entry):
        try:
            execution = _take_within_limit(worker, limited) if limited else _take(worker, list(group))
        except IntegrityError:  # another of the worker's threads has just taken a suspect, and this was a second
            return None
        if execution:
            return execution
    return None


def _take(worker: str, wanted: list[Wanted]) -> Execution | None:
    now = clock.now()
    taking = [secrets.token_hex(16), worker, now, *[now + LEASE] * 3]
    conditions = [now, now, *[worker] * 3]
    if sql.is_postgres():
        names = " ".join(f"{entry.function}:{entry.version}" for entry in wanted)
        rows = sql.run(_CLAIM_POSTGRES, [*taking, names, *conditions])
    else:
        finding = [*conditions, json.dumps(wanted)]
        # Look first: even an update that finds nothing would queue for the write lock.
        rows = sql.run(_FIND_SQLITE, finding) and sql.run(_CLAIM_SQLITE, taking + finding)
    return sql.read(Execution, rows)[0] if rows else None


def _take_within_limit(worker: str, wanted: Wanted) -> Execution | None:
    now = clock.now()
    ready = f"SELECT 1 FROM {_TABLE} WHERE function = %s AND version = %s AND {_READY} LIMIT 1"
    if not sql.run(ready, [wanted.function, wanted.version, now, now]):
        return None
    with sql.atomic():
        Function.objects.select_for_update(no_key=sql.is_postgres()).get(name=wanted.function)
        running = Execution.objects.filter(function=wanted.function, token__isnull=False).count()
        return _take(worker, [wanted]) if running < (wanted.max_concurrency or 0) else None


def renew(claimed: Sequence[Execution]) -> set[str | None]:
    """Extend these leases. Returns the tokens of the invocations that may go on; the others must be killed."""
    held = Execution.objects.filter(id__in=[row.id for row in claimed], token__in=[row.token for row in claimed])
    with sql.atomic():
        # One row that someone has locked must not cost the others their leases.
        free = list(held.select_for_update(skip_locked=True).values_list("id", flat=True))
        renewed, until = set(free), clock.now() + LEASE
        Execution.objects.filter(id__in=free).update(lease_until=until, lease_lapsed=False)
        kill = dict(held.values_list("token", "kill"))
        finished = _finished([row for row in claimed if row.token not in kill])
        if taken_away := [row.id for row in claimed if row.token not in kill and row.token not in finished]:
            # This worker is alive after all, so it was cut off from the database and no execution killed it.
            suspected = Execution.objects.filter(id__in=taken_away, lost_workers__gt=0)
            free = list(suspected.select_for_update(skip_locked=True).values_list("id", flat=True))
            Execution.objects.filter(id__in=free).update(lost_workers=0)
    for row in claimed:
        if row.id in renewed and row.token in kill:
            row.lease_until = until
    return finished | {token for token, killed in kill.items() if not killed}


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
    for execution_id in list(running):  # one lock at a time, since a stop takes several in an order of its own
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
