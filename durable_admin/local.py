"""Starting, following and answering executions from a program that shares the product's database.

Inside `transaction.atomic()`, every change commits with the caller's rows, and a rollback undoes it.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from django.db import connection, transaction

from durable_admin.client import ExecutionFailed
from executions import models
from executions.auth import lookup
from executions.auth.principal import APPLICATION
from executions.database.outages import reconnecting
from executions.engine import functions, store, waiting
from executions.engine.signaling import chains
from executions.engine.starting import inputs
from executions.errors import ErrorObject, Invalid, NotFound, error_object
from executions.formats import exact_json, payloads, typed_json
from executions.functions import catalog, registry
from executions.handlers import Handler
from executions.presenters import records
from executions.server import configured
from executions.services import actions, signals


class TestEngine(Protocol):
    """What stands in for the workers while the `durable` fixture is in use."""

    def deploy(self, function: str) -> None: ...

    def run(self, execution_id: UUID) -> object: ...


test_engine: TestEngine | None = None


class Execution:
    """An execution, read afresh each time that you ask. After `continue_as_new` it stands for the newest successor."""

    def __init__(self, row: models.Execution, *, gone: bool = False) -> None:
        self.id: UUID = row.id
        self.name: str = row.name
        self.function: str = row.function
        self.version: str = row.version
        self.arn: str = row.arn
        self.started_at: datetime = row.started_at
        self.gone = gone  # a duplicate start found an idempotency key that has outlived its execution
        self._row = row

    def __repr__(self) -> str:
        return f"<Execution {self.name} of {self.function}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Execution) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def status(self) -> str:
        """RUNNING, PAUSING or PAUSED while it is live, and then SUCCEEDED, FAILED, TIMED_OUT or STOPPED."""
        return str(self._newest().status)

    @property
    def ended_at(self) -> datetime | None:
        return self._newest().ended_at

    @property
    def progress(self) -> Any:
        """The last value that the handler gave to `set_progress`, or None."""
        return json.loads(self._newest().progress or "null")

    def result(self, timeout: float | None = None) -> Any:
        """Wait up to `timeout` seconds for the result, as plain JSON. Raises ExecutionFailed or TimeoutError."""
        if self.gone:
            return None
        row = self._ended_within(timeout)
        with reconnecting():
            if not row.ended:
                raise TimeoutError(f"Execution {row.id} is still {row.status}. {_record(row)['explanation']}")
            if row.status != models.Status.SUCCEEDED:
                raise ExecutionFailed(_record(row))
            return json.loads(store.outcome(row).payload or "null")

    def signal(self, signal: str, data: Any = payloads.ABSENT, *, id: str | int | UUID | None = None) -> None:
        """A signal with the `id` of an earlier one is ignored. Raises Conflict if the execution has ended."""
        with reconnecting():
            signals.send(APPLICATION, self._newest().id, signal, payloads.serialize_signal(data), id=id)

    def cancel(self, reason: str = "") -> None:
        """Let running steps finish, run the undos, and end it as STOPPED."""
        with reconnecting(), transaction.atomic():
            actions.cancel(APPLICATION, self._newest(lock=True).id, reason)

    def stop(self, reason: str = "") -> None:
        """End it as STOPPED at once, with no undo."""
        with reconnecting(), transaction.atomic():
            actions.stop(APPLICATION, self._newest(lock=True).id, reason)

    def _newest(self, *, lock: bool = False) -> models.Execution:
        if self.gone:
            return self._row
        with reconnecting():
            try:
                row = store.execution(self.id)
            except NotFound:  # a chain can outlive its first executions' retention
                chain = lookup.executions(APPLICATION).filter(chain_id=chains.id_of(self._row))
                if (newest := chain.order_by("chain_position").last()) is None:
                    raise
                row = newest
            return chains.latest(row, lock=lock)

    def _ended_within(self, timeout: float | None) -> models.Execution:
        """The newest execution of its chain, which is still live if the time ran out."""
        if (row := self._newest()).ended or (timeout is not None and timeout <= 0):
            return row
        if connection.in_atomic_block or not transaction.get_autocommit():
            raise transaction.TransactionManagementError(
                "result() cannot wait inside a transaction: no worker sees what it has started or sent until it "
                "commits, and it may hold a lock that the worker needs. Call result() after the transaction."
            )
        if test_engine:
            test_engine.run(row.id)
            return self._newest()
        return waiting.until_outcome(row.id, timeout)


def start(
    function: Handler | str,
    input: Any = payloads.ABSENT,
    *,
    name: str | None = None,
    priority: int | None = None,
    start_at: datetime | str | None = None,
) -> Execution:
    """Start `function`, or return the execution that this name or idempotency key already has."""
    text, decimals = payloads.serialize(input), typed_json.decimal_places(input)
    with reconnecting():
        started = configured.checked_start(
            APPLICATION, _deployed(function), text, decimals, name=name, priority=priority, start_at=start_at
        )
    return Execution(started.execution, gone=started.gone)


def get(execution_or_function: UUID | Handler | str, /, *, name: str | None = None) -> Execution:
    """An execution by its id, or by its function and `name`. Raises NotFound."""
    with reconnecting():
        if name is not None and not isinstance(execution_or_function, UUID):
            return Execution(lookup.named(APPLICATION, _reference(execution_or_function), name))
        if callable(execution_or_function):
            raise Invalid("Give the execution's `name` with its function.")
        return Execution(lookup.execution(APPLICATION, execution_or_function))


def signal(
    function: Handler | str,
    signal: str,
    data: Any = payloads.ABSENT,
    *,
    where: str | None = None,
    name: str | None = None,
    start: Any = payloads.ABSENT,
    id: str | int | UUID | None = None,
) -> list[Execution]:
    """Signal the execution with this `name`, or every live one with a search value, as in `where="customer.id=42"`.

    With `start`, an input, it starts the named execution if there is none. Returns the executions that it reached, and
    raises NotFound if there are none.
    """
    text, input = payloads.serialize_signal(data), payloads.serialize(start)
    with reconnecting():
        reference = _reference(function) if input is None else _deployed(function)
        if input is not None:
            configured.registering(reference, lambda: functions.resolve(reference))
            inputs.check_decimals(reference, typed_json.decimal_places(start))
        sent = signals.send_to_function(
            APPLICATION, reference, signal, text, where=where, name=name, start=input, id=id
        )
    return [Execution(delivery.execution) for delivery in sent]


def succeed(callback_id: str, result: Any = payloads.ABSENT, *, comment: str = "") -> None:
    """The handler gets the JSON text of `result`. For an approval, `result` holds the form's values."""
    with reconnecting():
        actions.succeed_callback(APPLICATION, callback_id, payloads.serialize(result, "The result"), comment)


def fail(callback_id: str, error: str | BaseException | Mapping[str, str] = "", *, type: str = "Rejected") -> None:
    """`error` is a message, an exception, or a mapping with `type` and `message`."""
    with reconnecting():
        actions.fail_callback(APPLICATION, callback_id, _error(error, type))


def _error(error: str | BaseException | Mapping[str, str], kind: str) -> ErrorObject:
    if isinstance(error, BaseException):
        return error_object(type(error).__name__, str(error))
    if not isinstance(error, Mapping):
        return error_object(kind, str(error))
    # The admin API's spelling or Lambda's.
    parts = {name.lower().removeprefix("error"): str(value) for name, value in error.items()}
    if unknown := parts.keys() - {"type", "message", "data"}:
        raise Invalid(f"An error has a type, a message and data, but no {min(unknown)!r}.")
    return error_object(kind, "") | {f"Error{name.title()}": value for name, value in parts.items()}


def _record(row: models.Execution) -> dict[str, Any]:
    """As the admin API gives it."""
    return json.loads(exact_json.encode(records.execution(row, APPLICATION)))


def _reference(function: Handler | str) -> str:
    return function if isinstance(function, str) else _spec(function).reference


def _spec(handler: Handler) -> registry.Spec:
    found = {known.spec.version_id: known.spec for known in registry.registered if known.handler is handler}
    if len(found) != 1:
        problem = "is registered more than once" if found else "is no @durable_function, and is not registered"
        raise Invalid(f"{getattr(handler, '__name__', handler)!r} {problem}. Give the function's name instead.")
    return next(iter(found.values()))


def _deployed(function: Handler | str) -> str:
    """The function's reference. One that this program has the code of can be started before any worker has run."""
    reference = _reference(function)
    if test_engine:
        test_engine.deploy(reference)
    elif not isinstance(function, str):
        catalog.publish_if_new([_spec(function)])
    return reference
