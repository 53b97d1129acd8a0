"""Starting an execution, or finding the one that this name or idempotency key already has."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import Model

from executions import limits
from executions.database import clock, sql
from executions.database.outages import OUTAGE
from executions.database.rows import build
from executions.engine import expiry, functions, pausing, store, telemetry, writer
from executions.engine.flow import concurrency_keys, holding
from executions.engine.signaling import chains
from executions.engine.starting import idempotency_keys, inputs, known_versions, search_fields
from executions.engine.starting.key_expressions import Key
from executions.engine.state import Change, State
from executions.errors import Invalid, NameTaken, NotFound, Refused
from executions.formats import payloads, priorities
from executions.models import Execution, Function, FunctionVersion, IdempotencyKey, Status, WaitingFor

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_TENANT = re.compile(r"[a-zA-Z0-9._:/=+\-@ ]{1,256}")
_LONGEST_DELAY_YEARS = 100


@dataclass(frozen=True)
class Started:
    execution: Execution
    created: bool
    # A duplicate whose idempotency key has outlived its execution. `execution` is then an unsaved stand-in with the
    # first one's id, version, last status and times, and there is no input, result or history to read.
    gone: bool = False


def start(
    function: str,
    input: str | None = None,
    *,
    name: str | None = None,
    tenant_id: str | None = None,
    client_context: str | None = None,
    trace_id: str | None = None,
    parent: Execution | None = None,
    invoke_id: str = "",
    predecessor: Execution | None = None,
    priority: int | None = None,
    start_at: datetime | str | None = None,
    if_created: Callable[[Execution], Sequence[Model]] = lambda execution: (),
) -> Started:
    """`function` is a name, name:qualifier or ARN, and `input` JSON text; none means `{}`.

    `invoke_id` is the parent's operation that starts it.
    `predecessor` is the execution that continues as this one, and ends in the same transaction.
    `if_created` gives rows to insert in the same statement as a new execution.
    """
    prepare_for = partial(
        prepare,
        function=function,
        input=input,
        name=name,
        tenant_id=tenant_id,
        client_context=client_context,
        trace_id=trace_id,
        parent=parent,
        invoke_id=invoke_id,
        predecessor=predecessor,
        priority=priority,
        start_at=start_at,
        if_created=if_created,
    )
    if not (parent or predecessor) and (known := known_versions.get(function)):
        with suppress(Refused):  # the function as it is now may take what the known one refuses
            change, *_ = prepare_for(known.version)
            change.premise = known.premise
            if writer.write(change):
                return Started(change.execution, created=True)
    change, event, key = prepare_for(version := known_versions.resolve(function))
    execution, now = change.execution, change.now
    with sql.atomic() if key else nullcontext():
        if key and (taken := idempotency_keys.take(version, key, execution, now)):
            return _first_with(taken)
        while not writer.write(change):
            if existing := _named(execution, event):
                IdempotencyKey.objects.filter(execution_id=execution.id).delete()
                return Started(existing, created=False)
    if execution.queued_for_slot and not connection.in_atomic_block:
        with suppress(*OUTAGE, NotFound):  # the start has committed, and must not look as if it had failed
            execution = store.execution(execution.id)  # which may have been admitted since
    return Started(execution, created=True)


def prepare(
    version: FunctionVersion,
    function: str,
    input: str | None = None,
    *,
    name: str | None = None,
    tenant_id: str | None = None,
    client_context: str | None = None,
    trace_id: str | None = None,
    parent: Execution | None = None,
    invoke_id: str = "",
    predecessor: Execution | None = None,
    priority: int | None = None,
    start_at: datetime | str | None = None,
    if_created: Callable[[Execution], Sequence[Model]] = lambda execution: (),
) -> tuple[Change, Any, Key | None]:
    """The change that would start it, its parsed input and its idempotency key. Nothing is written."""
    name = (name or "").strip()
    if name and not _NAME.fullmatch(name):
        raise Invalid(f"The execution name {name[:80]!r} must be 1 to 64 letters, digits, hyphens and underscores.")
    if tenant_id is not None and not _TENANT.fullmatch(tenant_id):
        raise Invalid(f"The tenant id {tenant_id[:80]!r} is too long or holds a character that Lambda does not allow.")
    if parent and parent.depth >= limits.INVOKE_DEPTH:
        raise Invalid(f"Invokes can be nested at most {limits.INVOKE_DEPTH:,} deep, and this one would go deeper.")
    if priority is not None:
        priorities.check(priority)
    payloads.check_size(input, limits.INPUT_BYTES, "The input")
    input = input.removeprefix("\ufeff") if input and input.strip() else "{}"
    event = payloads.parse(input)
    inputs.check(version, event)
    key = (
        idempotency_keys.extract(version.idempotency_key, event)
        if version.idempotency_key and not predecessor
        else None
    )

    now = clock.now()
    change = Change(State(_new(version, name, parent, now, _delayed_until(start_at, now))), now)
    execution = change.execution
    execution.priority = _priority(version, parent, predecessor) if priority is None else priority
    execution.trace_context = telemetry.trace_context(execution, parent, invoke_id, predecessor)
    change.record(
        "ExecutionStarted",
        payload=input,
        ExecutionTimeout=execution.execution_timeout,
        qualifier=functions.split(function)[1] or None,
        tenant_id=tenant_id,
        client_context=client_context,
        trace_id=trace_id,
    )
    if version.concurrency_key:
        concurrency_keys.assign(change, version, event, predecessor)
    if execution.start_at:
        holding.delay(change)
    elif version.function.paused_at:
        _hold_for_function(change)
    change.rows += search_fields.rows_for(version, event, execution)
    if predecessor:
        chains.inherit(change, predecessor)
    change.rows += if_created(execution)
    return change, event, key


def _delayed_until(start_at: datetime | str | None, now: datetime) -> datetime | None:
    """None for a time that has passed: the execution starts at once, and gets its whole deadline."""
    if start_at is None or (isinstance(start_at, str) and not start_at.strip()):
        return None
    example, typed = "2027-03-31T09:00+02:00", str(start_at).lstrip("\ufeff").strip()
    try:
        moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", typed.upper()))
    except ValueError:
        raise Invalid(f"start_at is {typed[:60]!r}, which is not a time. Write it as {example}.") from None
    if moment.tzinfo is None:
        raise Invalid(f"start_at is {typed[:60]!r}, which has no time zone. Add Z for UTC, or an offset: {example}.")
    if moment > now + timedelta(days=366 * _LONGEST_DELAY_YEARS):
        raise Invalid(f"start_at is {typed[:60]!r}. It can be at most {_LONGEST_DELAY_YEARS} years away.")
    return moment.astimezone(UTC) if moment > now else None


def _priority(version: FunctionVersion, parent: Execution | None, predecessor: Execution | None) -> int:
    """If both the parent and the function have one, the higher: neither should wait because of the other."""
    if predecessor:
        return predecessor.priority
    return max(filter(None, (version.priority, parent.priority if parent else 0)), default=0)


def _new(
    version: FunctionVersion, name: str, parent: Execution | None, now: datetime, start_at: datetime | None
) -> Execution:
    execution_id = Execution.new_id(now)
    configuration = {option: version.configuration(option) for option in limits.CONFIGURATION}
    deadline = (start_at or now) + timedelta(seconds=configuration["execution_timeout"])
    values = {
        "id": execution_id,
        "function": version.function_id,
        "version": version.version,
        "name": name or str(execution_id),
        "durable": version.durable,
        "started_at": now,
        "start_at": start_at,
        "ready_at": now,
        "deadline": deadline,
        "due_at": deadline,
        "parent_id": parent.id if parent else None,
        "depth": parent.depth + 1 if parent else 0,
        "awaited": parent is not None,
        "keyed": bool(version.idempotency_key),
    }
    return build(Execution, values | configuration)


def begin_if_due(change: Change) -> None:
    """A delayed execution whose time has come is treated as a start at that time, so its function's pause holds it."""
    execution = change.execution
    if execution.waiting_for == WaitingFor.START and execution.start_at and execution.start_at <= change.now:
        holding.end_delay(change)
        if not execution.paused_at and Function.objects.get(name=execution.function).paused_at:
            _hold_for_function(change)


def _hold_for_function(change: Change) -> None:
    execution = change.execution
    execution.status, execution.paused_at, execution.due_at = Status.PAUSED, change.now, None
    execution.pause_reason = "Its function is paused."
    execution.deadline_paused = execution.paused_by_function = True
    pausing.record_paused(change)


def _named(new: Execution, event: Any) -> Execution | None:
    """The execution that has this name and input. None if the name has become free."""
    with sql.atomic():
        same_name = Execution.objects.filter(function=new.function, name=new.name)
        expired = same_name.filter(purge_at__lte=clock.now()).select_for_update()
        if expired_ids := list(expired.values_list("id", flat=True)):
            expiry.remove(expired_ids)
        existing = same_name.select_for_update().first()
        if existing is None:
            return None
        earlier = chains.inputs(existing)
    if payloads.dump(event, canonical=True) not in (
        payloads.dump(payloads.parse(text), canonical=True) for text in earlier
    ):
        raise NameTaken(f"Function {new.function!r} already has an execution named {new.name!r}, with other input.")
    return existing


def _first_with(key: IdempotencyKey) -> Started:
    assert key.execution_id is not None
    try:
        return Started(store.execution(key.execution_id), created=False)
    except NotFound:
        stand_in = Execution(
            id=key.execution_id,
            function=key.scope,
            name=str(key.execution_id),
            started_at=key.created_at,
            ended_at=key.finished_at,
            **key.outcome,
        )
        return Started(stand_in, created=False, gone=True)
