"""The service as one invocation of the SDK sees it: it takes checkpoints, and decides what may begin."""

import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

from aws_durable_execution_sdk_python import lambda_service as sdk
from aws_durable_execution_sdk_python.exceptions import SuspendExecution
from aws_durable_execution_sdk_python.identifier import OperationIdentifier

from executions.database import clock, sql
from executions.engine.checkpoints import head_start, updates
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.errors import ErrorObject, Invalid, StaleToken, TooLarge, error_object
from executions.handlers import Handler, approvals, step_connections, step_scope
from executions.handlers.identity import origins
from executions.handlers.sdk import convert, mistakes, races
from executions.handlers.sdk.in_place import Stay
from executions.handlers.sdk.mismatch import Mismatches
from executions.handlers.sdk.undos import Undos
from executions.models import Execution, LogLine, Operation
from executions.tracing import scopes

# The child context, item or branch whose code this thread is running.
current_context_id: ContextVar[str | None] = ContextVar("durable_context", default=None)


class Session:
    """To pause, drain or fail it suspends each branch at its next START, so running steps still report.

    Withholding the checkpoint token, as Lambda does, would let a step's body run and then throw its result away.
    """

    # Live, an exception fails the execution in its own name. To the replay check it is a finding.
    raising_is_a_mismatch = False
    is_durable_function = False  # a handler written for Lambda keeps Lambda's limits and scheduling

    def __init__(
        self,
        invocation: Invocation,
        handler: Handler,
        call: Callable[[Callable[[], Any]], Any],
        draining: Callable[[], bool],
    ) -> None:
        self.invocation = invocation
        self.origins = origins.of_handler(handler)
        self.mismatches = Mismatches(invocation.state, self.origins.fingerprint)
        self.undos = Undos()
        self.stay = Stay(self)
        self.call, self._draining = call, draining  # `call` runs an action on the engine's database connection
        self._is_postgres = sql.is_postgres()
        claimed_at = invocation.execution.invoked_at or clock.estimate()
        self._heard_at = time.monotonic() - (clock.estimate() - claimed_at).total_seconds()

        self.paths: dict[str, str] = {}  # of every operation that the handler has asked for, by id
        self.options: dict[str, dict[str, Any]] = {}  # to send with an operation's next update, by id
        self.contexts: dict[str | None, Any] = {}  # those in progress, by operation id; "" is the handler's own
        self.logs: deque[LogLine] = deque()
        self.unsent: list[Update] = []
        self.listeners: set[Callable[[list[Operation]], None]] = set()  # told what each checkpoint's reply brings
        self._looked_at = float("-inf")
        self._awaited: dict[str, int] = {}
        self._tracebacks: dict[str, list[str]] = {}
        self._promised: set[str] = set()  # steps whose START has been confirmed, which must now run
        self._returned: set[str] = set()  # steps whose body has returned a result that is yet to be sent
        self._recorded_before = invocation.execution.operation_count
        self._new: set[str] = set()  # operations that this invocation has added to those

        self.outcome: Outcome | None = None  # decided here, whatever the handler goes on to return
        self.interrupted = False
        self.fenced = False

    @property
    def halting(self) -> bool:
        return self.outcome is not None or self.fenced or self.invocation.execution.must_suspend or self._draining()

    def suspend(self) -> NoReturn:
        self.interrupted = True
        raise SuspendExecution("The service has suspended this invocation.")

    def fail(self, error: ErrorObject) -> None:
        """End the execution. From now on only steps that are already running are heard."""
        self.outcome = self.outcome or Outcome("FAILED", error=error)
        self.stay.give_up()

    def suspend_between_operations(self) -> NoReturn:
        try:
            self.suspend()
        except SuspendExecution as suspension:
            if context := self.contexts.get(current_context_id.get() or ""):
                context.suspension = suspension
            raise

    def refuse(self, error: ErrorObject) -> NoReturn:
        """Fail in a way that the handler's `except Exception` cannot catch."""
        self.fail(error)
        self.suspend()

    # ---- checkpoints

    def read(self, sent: sdk.OperationUpdate) -> Update:
        if sent.operation_id in self._returned:
            self._returned.remove(sent.operation_id)
            mistakes.explain_unserializable(sent)
        return convert.update(sent)

    def admit(self, update: Update, is_sync: bool) -> bool:
        """Check an update before it is queued, so that a bad one cannot take its batch down with it.

        False if it is not to be queued.
        """
        if update.type == "EXECUTION":  # an outcome too large for Lambda's reply; it is written with the finish
            if suspension := self.suspension_of(""):
                raise suspension
            status = "SUCCEEDED" if update.action == "SUCCEED" else "FAILED"
            self.outcome = self.outcome or Outcome(status, update.payload, update.error)
            return False
        if update.action == "START" and self.halting:
            self.suspend()
        if not update.reports_step and (self.outcome or self.invocation.execution.outlived):
            self.suspend()
        self._annotate(update, is_sync)
        try:
            updates.check(update)
            if update.action == "START" and update.id not in self.invocation.state.operations:
                self._new.add(update.id)
                updates.check_operation_count(self._recorded_before + len(self._new))
        except Invalid as refusal:
            error = refusal.as_error()
            if not update.reports_step:
                self.refuse(error)
            self.fail(error := mistakes.explain_too_large(error) if isinstance(refusal, TooLarge) else error)
            update.action, update.payload, update.error = "FAIL", None, error
        return True

    def _annotate(self, update: Update, is_sync: bool) -> None:
        update.path = self.paths.get(update.id, "")
        update.began_at = None if is_sync else clock.estimate()
        update.large = self.is_durable_function
        update.options = self.options.pop(update.id, None)
        if update.action != "START":
            trace = self._tracebacks.pop(update.id, None)
            if update.error is not None and trace:
                update.error.setdefault("StackTrace", trace)
            self.undos.annotate_outcome(update)
        elif update.type == "STEP":
            update.at_most_once = is_sync
            update.awaits_reply = is_sync or not self._has_head_start()
            self.undos.annotate(update, self.invocation.execution)
        elif update.type == "CALLBACK":
            update.approval = approvals.requested.get()

    def confirm(self, update: Update) -> None:
        """After an update's checkpoint has been answered."""
        if update.awaits_reply:
            row = self.invocation.state.operations.get(update.id)
            if row is None or row.discarded or row.status != "STARTED":
                self.suspend()
            self._promised.add(update.id)
        elif self.outcome or self.invocation.execution.outlived:
            self.suspend()

    def refuse_to_wait_for_own_transaction(self) -> None:
        if not self._is_postgres and step_connections.in_transaction():
            message = (
                "A durable operation was called inside transaction.atomic(). SQLite has one writer, so its checkpoint "
                "would wait for ever. Open the transaction inside the step."
            )
            self.refuse(error_object("Execution.OpenTransaction", message))

    def checkpoint(self, admitted: list[Update]) -> list[Operation]:
        """Returns the operations that have changed since the last one."""
        report, asked_at = self.report(admitted), time.monotonic()
        try:
            changed = self.call(partial(self.invocation.checkpoint, report))
        except StaleToken:
            self.fenced = True
            raise
        except Invalid as refusal:
            self.fail(refusal.as_error())
            raise
        self._heard_at = asked_at
        for listener in self.listeners.copy():
            listener(changed)
        self.stay.notice(changed, has_sent_updates=bool(report.updates))
        return changed

    def has_updates(self, *, every: float) -> bool:
        """Whether anyone else has written to the execution. However many ask, it reads no more often than `every`."""
        if self.halting or time.monotonic() - max(self._heard_at, self._looked_at) < every:
            return False
        self._looked_at, known = time.monotonic(), self.invocation.execution
        return bool(self.call(Execution.objects.filter(id=known.id, revision__gt=known.revision).exists))

    def report(self, admitted: list[Update]) -> Report:
        """These updates, with the log lines and awaits that have gathered."""
        logs = [self.logs.popleft() for _ in range(len(self.logs))] if self.logs else []
        awaited = dict(self._awaited.popitem() for _ in range(len(self._awaited))) if self._awaited else {}
        return Report(admitted, logs, awaited, waiting=self.stay.take_wish_to_be_shown())

    def note_awaited(self, operation_id: str, position: int) -> None:
        row = self.invocation.state.operations.get(operation_id)
        if row and row.option("awaited_after") is None:
            self._awaited.setdefault(operation_id, position)

    # ---- the handler's own code

    def must_ask_before(self, step_id: str) -> bool:
        """A step that a crash interrupted has no START to ask with, and any other may have been held up since."""
        return step_id not in self._promised and not self._has_head_start() and not self.halting

    def _has_head_start(self) -> bool:
        return time.monotonic() - self._heard_at <= head_start.SECONDS

    def run_step(self, operation_id: str, body: Callable[..., Any], *arguments: Any) -> Any:
        if operation_id in self._promised:
            self._promised.remove(operation_id)
        elif self.halting:
            self.suspend()
        row = self.invocation.state.operations.get(operation_id)
        attempt = arguments[-1].attempt
        step = step_scope.Step(self.invocation.execution.id, operation_id, row.generation if row else 0, attempt)
        reset = step_scope.current.set(step)
        try:
            with (
                scopes.step(self.invocation.execution, operation_id, attempt),
                step_connections.operation(is_step=True),
            ):
                result = body(*arguments)
        except Exception as error:
            self._tracebacks[operation_id] = convert.stack_trace(error)
            raise
        finally:
            step_scope.current.reset(reset)
        self._returned.add(operation_id)
        return self._checked(result)

    def run_context(self, identifier: OperationIdentifier, body: Callable[[], Any]) -> Any:
        context_id = identifier.operation_id
        reset = current_context_id.set(context_id)
        try:
            with step_connections.operation(is_step=False):
                result = body()
        except Exception as error:
            self._end_context(identifier, repr(error))
            self._tracebacks[context_id] = convert.stack_trace(error)
            raise
        else:
            self._end_context(identifier)
            is_race = self.is_durable_function and identifier.sub_type in ("Map", "Parallel")
            if is_race and (losers := races.losers(context_id, self.paths[context_id], result)):
                self.options[context_id] = {"losers": losers}
            return self._checked(result)
        finally:
            current_context_id.reset(reset)
            self.contexts.pop(context_id, None)

    def _checked(self, result: Any) -> Any:
        if mistake := mistakes.never_ran(result):
            self.refuse(mistake)
        return result

    def _end_context(self, identifier: OperationIdentifier, raised: str | None = None) -> None:
        if suspension := self.suspension_of(identifier.operation_id):
            raise suspension
        if identifier.sub_type not in ("Map", "Parallel"):
            self.check_nothing_is_left(identifier.operation_id, raised)

    def suspension_of(self, context_id: str) -> SuspendExecution | None:
        """Code that catches a suspension, or fails as it passes, has not finished: what it waits for is to come."""
        context = self.contexts.get(context_id)
        return context.suspension if context else None

    def check_nothing_is_left(self, context_id: str, raised: str | None = None) -> None:
        """Replay compares only what the code asks for, so a removed last operation would pass unnoticed."""
        context = self.contexts.get(context_id)
        if context is None or context.skipped_ahead or (raised and not self.raising_is_a_mismatch):
            return
        if recorded := self.mismatches.recorded(context.next_operation_id()):
            self.fail(
                self.mismatches.instead(recorded.id, "nothing more" + (f" (it raises {raised})" if raised else ""))
            )
