"""What the `durable` pytest fixture gives a test. See docs/testing.md."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from durable_admin import local
from executions import conf, limits
from executions.engine import callbacks, functions, store
from executions.errors import ErrorObject, error_object
from executions.formats import payloads
from executions.functions import registry, sources
from executions.functions.registry import Handler, Registered
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.models import Callback, Execution, LogLine, Status
from executions.models.notice import Reminder as ReminderRow
from executions.models.schedule import Tick
from executions.schedules import deployed
from executions.worker.inline import Inline, chain_from

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Operation:
    name: str
    type: str
    status: str
    attempts: int
    result: Any  # as JSON would carry it: a date, UUID or Decimal is its text
    error: ErrorObject | None


@dataclass(frozen=True)
class Reminder:
    name: str
    title: str
    group: str | None
    at: datetime


class Run:
    """An execution under test. Every attribute is read afresh.

    After `continue_as_new` its status and outcome are the newest successor's, and its lists cover the whole chain.
    """

    def __init__(self, durable: "Durable", execution_id: UUID) -> None:
        self._durable, self.id = durable, execution_id

    def __repr__(self) -> str:
        execution = self._newest()
        where = f" at {execution.current_name!r}" if execution.current_name else ""
        return f"<{execution.function} {execution.status}{where} {execution.error_message}".rstrip() + ">"

    @property
    def status(self) -> str:
        return self._newest().status

    @property
    def invocations(self) -> int:
        return sum(execution.invocations for execution in self._chain())

    @property
    def progress(self) -> Any:
        return json.loads(self._newest().progress or "null")

    @property
    def result(self) -> Any:
        if self.status != Status.SUCCEEDED:
            raise AssertionError("\n".join([f"{self!r} has no result.", *(self.error or {}).get("StackTrace", [])]))
        return json.loads(store.outcome(self._newest()).payload or "null")

    @property
    def error(self) -> ErrorObject | None:
        execution = self._newest()
        return store.outcome(execution).error if execution.ended else None

    @property
    def operations(self) -> list[Operation]:
        rows = [row for each in self._chain() for row in store.operations(each, store.ALL) if not row.discarded]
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
        return list(
            LogLine.objects.filter(execution__in=self._chain()).order_by("id").values_list("message", flat=True)
        )

    @property
    def reminders(self) -> list[Reminder]:
        """Those that the scheduler would have sent by now, oldest first."""
        rows = ReminderRow.objects.filter(execution__in=self._chain()).select_related("callback").order_by("sent_at")
        return [
            Reminder(row.callback.name, row.callback.approval["title"], row.callback.group or None, row.sent_at)
            for row in rows
            if row.sent_at
        ]

    @property
    def children(self) -> list["Run"]:
        invoked = Execution.objects.filter(parent__in=self._chain(), continued_from=None)
        return [Run(self._durable, child.id) for child in invoked.order_by("id")]

    def answer(self, name: str, result: Any = payloads.ABSENT, *, by: str = "test", comment: str = "") -> "Run":
        """Approve the waiting callback with this name. The handler gets the JSON text of `result`."""
        callback = self._waiting(name)
        callbacks.succeed(callback, payloads.serialize(result), callbacks.Answerer(by, [callback.group]), comment)
        return self._durable.carry_on(self)

    def reject(self, name: str, message: str = "", *, type: str = "Rejected", by: str = "test") -> "Run":
        callback = self._waiting(name)
        callbacks.fail(callback, error_object(type, message), callbacks.Answerer(by, [callback.group]))
        return self._durable.carry_on(self)

    def signal(self, signal: str, data: Any = payloads.ABSENT, *, id: str | int | UUID | None = None) -> "Run":
        local.Execution(self._newest()).signal(signal, data, id=id)
        return self._durable.carry_on(self)

    def cancel(self, reason: str = "") -> "Run":
        """Cancel it, and run its undos."""
        local.Execution(self._newest()).cancel(reason)
        return self._durable.carry_on(self)

    def stop(self, reason: str = "") -> "Run":
        local.Execution(self._newest()).stop(reason)
        return self._durable.carry_on(self)

    def _newest(self) -> Execution:
        return self._chain()[-1]

    def _chain(self) -> list[Execution]:
        return chain_from(self.id)

    def _waiting(self, name: str) -> Callback:
        waiting = list(Callback.objects.filter(execution=self._newest(), status="WAITING").order_by("created_at"))
        for callback in waiting:
            if callback.name == name:
                return callback
        raise LookupError(f"{self!r} waits for no callback {name!r}; it waits for {[row.name for row in waiting]}.")


def _plain(value: Any) -> Any:
    return json.loads(payloads.dump(value))


@cache
def _load(targets: tuple[str, ...]) -> None:
    for target in targets:
        sources.code(target).load()


class Durable:
    def __init__(self) -> None:
        self._engine = Inline()
        self._engine.notes_reminders = True
        self._mine: list[Registered] = []
        self._chosen: list[Registered] = []  # started by handler, so they win over another module's of the same name
        local.test_engine = self

    def close(self) -> None:
        local.test_engine = None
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
        priority: int | None = None,
        start_at: datetime | str | None = None,
        replay_after_every_checkpoint: bool = False,
    ) -> Run:
        """Run it, skipping waits and backoffs, until it ends or waits for an answer or a signal."""
        self._engine.replays_often = replay_after_every_checkpoint
        started = local.start(self._reference(function), input, name=name, priority=priority, start_at=start_at)
        return self.run(started.id)

    def get(self, execution_or_function: local.Execution | UUID | Handler | str, /, *, name: str | None = None) -> Run:
        """The run of an execution that the code under test started, carried on as far as `start` would.

        Give the execution or its id, a function and a `name`, or a function alone if it has only one execution.
        """
        wanted = execution_or_function
        if isinstance(wanted, local.Execution):
            return self.run(wanted.id)
        if isinstance(wanted, UUID) or (isinstance(wanted, str) and name is None and _ID.fullmatch(wanted)):
            return self.run(local.get(wanted).id)
        if name is not None:
            return self.run(local.get(self._reference(wanted), name=name).id)
        if len(runs := self.runs(wanted)) != 1:
            raise LookupError(f"{self._reference(wanted)!r} has {len(runs)} executions, not one: {runs}.")
        return runs[0]

    def runs(self, function: Handler | str | None = None) -> list[Run]:
        """The runs of one function or of all, oldest first, each carried on as far as `start` would."""
        rows = Execution.objects.filter(continued_from=None).order_by("started_at", "id")
        if function is not None:
            rows = rows.filter(function=functions.split(self._reference(function))[0])
        return [self.run(row.id) for row in rows]

    def signal(self, function: Handler | str, signal: str, data: Any = payloads.ABSENT, **options: Any) -> list[Run]:
        """`durable_admin.signal`, after which the executions that it reached carry on."""
        return [self.run(reached.id) for reached in local.signal(self._reference(function), signal, data, **options)]

    def run(self, execution_id: UUID) -> Run:
        self._publish()  # the test may have registered a stand-in since the start
        return self.carry_on(Run(self, execution_id))

    def deploy(self, function: str) -> None:
        """Do what a worker does as it starts, for the functions that the test has imported or registered by now."""
        if functions.split(function)[0] not in {known.declared.name for known in [*self._mine, *registry.registered]}:
            _load(tuple(conf.items("DURABLE_FUNCTIONS")))
        self._publish()

    def _publish(self) -> None:
        replaced = {mine.spec.name for mine in self._mine}
        imported = [known for known in registry.registered if known.spec.name not in replaced]
        self._engine.add([*imported, *self._mine, *self._chosen])

    def _reference(self, handler: Handler | str) -> str:
        if isinstance(handler, str):
            return handler
        for known in [*self._mine, *reversed(registry.registered)]:
            if known.handler is handler:
                self._chosen.append(known)
                return ":".join(known.spec.version_id)
        self.register(handler, name := f"handler-{len(self._mine)}", execution_timeout=limits.YEAR_SECONDS)
        return name

    def advance(self, seconds: float = 0, **units: float) -> None:
        """Let time pass, timeouts and all. `units` are those of timedelta, such as `days=3`."""
        self._engine.advance(timedelta(seconds=seconds, **units).total_seconds())

    def run_schedules(self, function: Handler | str, seconds: float = 0, **units: float) -> list[Run]:
        """Let time pass while the function's schedules tick. Returns the executions that they started, in order."""
        self.deploy(reference := self._reference(function))
        version = functions.resolve(reference)
        spec = self._engine.functions[version.function_id, version.version].spec
        if not spec.schedule:
            raise LookupError(f"The function {spec.name!r} declares no schedule.")
        deployed.adopt(spec.name, spec.schedule)
        ticks = Tick.objects.filter(schedule__function=spec.name, outcome="STARTED").order_by("id")
        earlier = ticks.count()
        self._engine.runs_schedules = True  # it stays on, so that no later skip looks like downtime
        self.advance(seconds, **units)
        return [Run(self, tick.execution_id) for tick in ticks[earlier:] if tick.execution_id]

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
