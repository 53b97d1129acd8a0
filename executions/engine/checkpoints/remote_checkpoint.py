"""Checkpoints that arrive over the wire, from a handler that runs elsewhere.

Any web process may get any of them, so nothing is kept in memory: each takes the execution's lock and loads what it
needs. Like a sandbox's, they are the handler's own progress and not audited.
"""

import base64
import hmac
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from executions.database import clock, sql
from executions.engine import after_end, children, ending, store
from executions.engine.checkpoints import checkpoint, client_tokens, updates
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.engine.state import Change, State
from executions.errors import Invalid, StaleToken, TooLarge
from executions.models import Execution, Operation

UPDATES_PER_CHECKPOINT = 10_000
PAUSE_PATIENCE = timedelta(seconds=5)
_SLOT = "checkpoint"


class _Token(NamedTuple):
    invocation: str  # Execution.token, which makes it unguessable and fences it
    checkpoints: int  # which makes it good for one checkpoint
    told: int  # the revision up to which the handler knows the state


def token_for(execution: Execution) -> str:
    return base64.b64encode(f"{execution.token}:{execution.checkpoints}:{execution.revision}".encode()).decode()


def _read(token: str) -> _Token:
    try:
        invocation, checkpoints, told = base64.b64decode(token, validate=True).decode("ascii").split(":")
        return _Token(invocation, int(checkpoints), int(told))
    except ValueError:
        raise StaleToken from None


def require_current(execution: Execution, token: str) -> None:
    _check(_read(token), execution)


def _check(token: _Token, execution: Execution) -> None:
    holds = execution.token is not None and hmac.compare_digest(token.invocation, execution.token)
    if not holds or token.checkpoints != execution.checkpoints or not 0 <= token.told <= execution.revision:
        raise StaleToken


def apply(
    execution: Execution, sent_token: str, sent: Sequence[Update], digest: str
) -> tuple[str | None, list[Operation]]:
    """The next token, and what has changed since the last. No token tells the SDK to end the invocation.

    `digest` identifies the whole request, so that a repeat gets the same answer while any other reuse is refused.
    """
    token = _read(sent_token)
    with sql.atomic():
        execution = store.execution(execution.id, lock=True)
        if token.checkpoints != execution.checkpoints:
            return _repeated(execution, token, digest)
        _check(token, execution)
        _check_updates(sent)
        now = clock.now()
        change = Change(State(execution, _needed(execution, token, sent, now)), now)
        _decide(change, sent)
        store.write_locked(change)
        answer = token_for(change.execution) if change.execution.token else ""
        client_tokens.keep(execution, _SLOT, digest, answer)
    after_end.on_commit(change.execution)
    changed = [row for row in change.all() if row.revision > token.told]
    return answer or None, sorted(changed, key=lambda row: row.sequence)


def _repeated(execution: Execution, token: _Token, digest: str) -> tuple[str | None, list[Operation]]:
    receipt = client_tokens.find(execution, _SLOT)
    if receipt is None or receipt.digest != digest:
        raise StaleToken
    if receipt.answer:
        _check(_read(receipt.answer), execution)
    return receipt.answer or None, store.operations(execution, "t.revision > %s AND NOT t.discarded", token.told)


def _check_updates(sent: Sequence[Update]) -> None:
    if len(sent) > UPDATES_PER_CHECKPOINT:
        raise Invalid(f"The checkpoint has {len(sent):,} updates; the limit is {UPDATES_PER_CHECKPOINT:,}.")
    for update in sent:
        try:
            updates.check(update)
        except TooLarge as refusal:
            raise Invalid(str(refusal)) from None  # the only 4xx that Lambda's model gives this operation
        if update.action == "SUCCEED" and update.error is not None:
            raise Invalid(f"Cannot SUCCEED {update.label} with an Error.")
        if update.type == "CHAINED_INVOKE" and not update.function:
            raise Invalid(f"Cannot START {update.label} without ChainedInvokeOptions.")


def _needed(execution: Execution, token: _Token, sent: Sequence[Update], now: datetime) -> list[Operation]:
    """Usually just the rows that the updates name, found by id: so a step costs the same however many came before."""
    named = sorted({key for update in sent for key in (update.id, update.parent_id) if key})
    rows = store.operations(execution, f"t.id IN ({', '.join(['%s'] * len(named))})", *named) if named else []
    ends = any(update.type == "EXECUTION" for update in sent)
    if ends or execution.is_due(now) or execution.revision > token.told or execution.must_suspend:
        rows += store.operations(execution, f"{store.OPEN} OR t.revision > %s", token.told)
    closed = {update.id for update in sent if update.type == "CONTEXT" and update.action != "START"}
    return rows + [under for row in rows if row.id in closed for under in _open_under(execution, row)]


def _open_under(execution: Execution, context: Operation) -> list[Operation]:
    """What the context's end abandons. The index by parent finds them without passing over the rest."""
    rows = store.operations(execution, f"t.parent_id = %s AND {store.OPEN}", context.id)
    return rows + [under for row in rows if row.type == "CONTEXT" for under in _open_under(execution, row)]


def _decide(change: Change, sent: Sequence[Update]) -> None:
    """To pause or stop, the token is withheld, but only once the running steps have reported."""
    execution = change.execution
    _refuse_second_starts(change, sent)
    reported = {update.id for update in sent if update.reports_step}
    heard = sent
    if _admits_no_step(change, reported):
        # An at-most-once step waits for this answer and never runs. With a START on record it would seem interrupted.
        heard = [update for update in sent if update.type != "STEP" or update.id in reported]
    checkpoint.apply(change, heard, children.start_child)
    if execution.token and execution.must_suspend and (len(heard) < len(sent) or not _running(change)):
        # Ended here and not by the handler's PENDING, which would read as having something to wait for.
        ending.end_invocation(change, Outcome("INTERRUPTED"))


def _admits_no_step(change: Change, reported: set[str]) -> bool:
    """An at-least-once step's body has begun by the time its START arrives, so a pause lets it run rather than lose
    its result. But a concurrent map can begin a step in every checkpoint, and then the pause must win in the end.
    """
    paused_at = change.execution.paused_at
    overdue = paused_at is not None and change.now - paused_at > PAUSE_PATIENCE
    return change.execution.outlived or (overdue and bool(reported) and _running(change) <= reported)


def _running(change: Change) -> set[str]:
    return {row.id for row in change.open() if (row.type, row.status) == ("STEP", "STARTED")}


def _refuse_second_starts(change: Change, sent: Sequence[Update]) -> None:
    """The engine lets a handler announce again what a crash interrupted, but within an invocation it is a mistake."""
    claimed_at = change.execution.claim_revision
    started = {row.id for row in change.all() if row.status == "STARTED" and row.revision > claimed_at}
    for update in sent:
        if update.action != "START":
            started.discard(update.id)
        elif update.id in started:
            raise Invalid(f"Cannot START {update.label}: it has started already.")
        else:
            started.add(update.id)
