"""What the `durable` pytest fixture gives a test. See docs/testing.md."""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from executions import limits
from executions.engine import callbacks, start, store
from executions.errors import ErrorObject, error_object
from executions.formats import payloads
from executions.functions import registry
from executions.functions.registry import Handler, Registered
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.models import Callback, Execution, LogLine, Status
from executions.worker.inline import Inline


@dataclass(frozen=True)
class Operation:
    name: str
    type: str
    status: str
    attempts: int
    result: Any  # as JSON would carry it: a date, UUID or Decimal is its text
    error: ErrorObject | None


class Run:
    """An execution under test. Every attribute is read afresh."""

    def __init__(self, durable: "Durable", execution_id: UUID) -> None:
        self._durable, self.id = durable, execution_id

    def __repr__(self) -> str:
        execution = store.execution(self.id)
        where = f" at {execution.current_name!r}" if execution.current_name else ""
        return f"<{execution.function} {execution.status}{where} {execution.error_message}".rstrip() + ">"

    @property
    def status(self) -> str:
        return store.execution(self.id).status

    @property
    def invocations(self) -> int:
        return store.execution(self.id).invocations

    @property
    def result(self) -> Any:
        if self.status != Status.SUCCEEDED:
            raise AssertionError("\n".join([f"{self!r} has no result.", *(self.error or {}).get("StackTrace", [])]))
        return json.loads(store.outcome(store.execution(self.id)).payload or "null")

    @property
    def error(self) -> ErrorObject | None:
        execution = store.execution(self.id)
        return store.outcome(execution).error if execution.ended else None

    @property
    def operations(self) -> list[Operation]:
        rows = [row for row in store.operations(store.execution(self.id), store.ALL) if not row.discarded]
        return [
            Operation(row.name, row.type, row.status, row.attempt, _plain(row.result_value), row.error) for row in rows
        ]

    def operation(self, name: str) -> Operation:
        """The first with this name."""
        for operation in (operations := self.operations):
            if operation.name == name:
                return operation
        raise LookupError(f"{self!r} has no operation {name!r}; it has {[operation.name for operation in operations]}.")

    @property
    def logs(self) -> list[str]:
        return list(LogLine.objects.filter(execution_id=self.id).order_by("id").values_list("message", flat=True))

    @property
    def children(self) -> list["Run"]:
        return [Run(self._durable, child.id) for child in Execution.objects.filter(parent_id=self.id).order_by("id")]

    def answer(self, name: str, result: Any = payloads.ABSENT, *, by: str = "test", comment: str = "") -> "Run":
        """Approve the waiting callback with this name. The handler gets the JSON text of `result`."""
        callback = self._waiting(name)
        callbacks.succeed(callback, payloads.serialize(result), callbacks.Answerer(by, [callback.group]), comment)
        return self._durable.carry_on(self)

    def reject(self, name: str, message: str = "", *, type: str = "Rejected", by: str = "test") -> "Run":
        callback = self._waiting(name)
        callbacks.fail(callback, error_object(type, message), callbacks.Answerer(by, [callback.group]))
        return self._durable.carry_on(self)

    def _waiting(self, name: str) -> Callback:
        waiting = list(Callback.objects.filter(execution_id=self.id, status="WAITING").order_by("created_at"))
        for callback in waiting:
            if callback.name == name:
                return callback
        raise LookupError(f"{self!r} waits for no callback {name!r}; it waits for {[row.name for row in waiting]}.")


def _plain(value: Any) -> Any:
    return json.loads(payloads.dump(value))


class Durable:
    def __init__(self) -> None:
        self._engine = Inline()
        self._mine: list[Registered] = []
        self._chosen: list[Registered] = []  # started by handler, so they win over another module's of the same name

    def close(self) -> None:
        self._engine.close()

    def register(self, handler: Handler, name: str, **options: Any) -> None:
        """For this test only: a handler that is not registered, or a stand-in for a function that is invoked."""
        self._mine.append(Registered(registry.declare(name, **options), handler))

    def start(
        self,
        function: Handler | str,
        input: Any = payloads.ABSENT,
        *,
        name: str | None = None,
        replay_after_every_checkpoint: bool = False,
    ) -> Run:
        """Run it, skipping waits and backoffs, until it ends or waits for an answer."""
        reference = function if isinstance(function, str) else self._reference(function)
        replaced = {mine.spec.name for mine in self._mine}
        imported = [known for known in registry.registered if known.spec.name not in replaced]
        self._engine.add([*imported, *self._mine, *self._chosen])
        self._engine.replays_often = replay_after_every_checkpoint
        return self.carry_on(Run(self, start.start(reference, payloads.serialize(input), name=name).execution.id))

    def _reference(self, handler: Handler) -> str:
        for known in [*self._mine, *reversed(registry.registered)]:
            if known.handler is handler:
                self._chosen.append(known)
                return ":".join(known.spec.version_id)
        self.register(handler, name := f"handler-{len(self._mine)}", execution_timeout=limits.YEAR_SECONDS)
        return name

    def advance(self, seconds: float = 0, **units: float) -> None:
        """Let time pass, timeouts and all. `units` are those of timedelta, such as `days=3`."""
        self._engine.advance(timedelta(seconds=seconds, **units).total_seconds())

    def carry_on(self, run: Run) -> Run:
        execution = self._engine.run(run.id, until_asked=True)
        if self._engine.replays_often and execution.durable and execution.status == Status.SUCCEEDED:
            self._replay_once_more(execution)
        return run

    def _replay_once_more(self, execution: Execution) -> None:
        """Nothing forces a replay after the last checkpoint, and only this one can compare the result."""
        started, first = store.first_event(execution), store.outcome(execution).payload
        handler = self._engine.functions[execution.function, execution.version].handler
        operations = store.operations(execution, store.ALL)
        again = driver.replay(handler, execution, operations, started.payload, LambdaContext(execution, started))
        if (again.status, again.result) != (Status.SUCCEEDED, first):
            gave = again.error["ErrorMessage"] if again.error else again.result or "a request for more operations"
            raise AssertionError(f"The handler is not deterministic: it returned {first}, and on replay gave {gave}")
