"""The service as one invocation of the SDK sees it: it takes checkpoints, and decides what may begin."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from aws_durable_execution_sdk_python import lambda_service as sdk
from aws_durable_execution_sdk_python.exceptions import NonDeterministicExecutionError, SuspendExecution
from aws_durable_execution_sdk_python.identifier import OperationIdentifier

from executions.engine import clock, sql, updates
from executions.engine.ending import Outcome
from executions.engine.invocation import Invocation, Report
from executions.engine.updates import Update
from executions.errors import ErrorObject, Invalid, StaleToken, error_object
from executions.handlers import approvals, step_connections, step_scope
from executions.handlers.identity.origins import Origins
from executions.handlers.sdk import convert, mismatch
from executions.models import LogLine

# A step asks before it begins if the database has not been heard from for this long: it may have been stopped.
_FRESH_SECONDS = 0.05


class Session:
    """To pause, drain or fail it suspends each branch at its next START, so running steps still report.

    Withholding the checkpoint token, as Lambda does, would let a step's body run and then throw its result away.
    """

    origins: Origins

    def __init__(
        self, invocation: Invocation, call: Callable[[Callable[[], Any]], Any], draining: Callable[[], bool]
    ) -> None:
        self.invocation = invocation
        self._call, self._draining = call, draining
        claimed_at = invocation.execution.invoked_at or clock.estimate()
        self._heard_at = time.monotonic() - (clock.estimate() - claimed_at).total_seconds()

        self.paths: dict[str, str] = {}  # of every operation that the handler has asked for, by id
        self.options: dict[str, dict[str, Any]] = {}  # to record with an operation's START, by id
        self.contexts: dict[str, Any] = {}  # those in progress, by operation id; "" is the handler's own
        self.logs: deque[LogLine] = deque()
        self.unsent: list[sdk.OperationUpdate | None] = []
        self._awaited: dict[str, int] = {}
        self._tracebacks: dict[str, list[str]] = {}
        self._promised: set[str] = set()  # steps whose START has been confirmed, which must now run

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

    # ---- checkpoints

    def admit(self, sent: sdk.OperationUpdate, is_sync: bool) -> Update | None:
        """Check an update before it is queued, so that a bad one cannot take its batch down with it."""
        update = convert.update(sent)
        if update.type == "EXECUTION":  # an outcome too large for Lambda's reply; it is written with the finish
            status = "SUCCEEDED" if update.action == "SUCCEED" else "FAILED"
            self.outcome = self.outcome or Outcome(status, update.payload, update.error)
            return None
        if update.action == "START" and self.halting:
            self.suspend()
        if not update.reports_step and (self.outcome or self.invocation.execution.outlived):
            self.suspend()
        self._annotate(update, is_sync)
        try:
            updates.check(update)
        except Invalid as refusal:
            self.fail(refusal.as_error())
            if not update.reports_step:
                self.suspend()
            update.action, update.payload, update.error = "FAIL", None, refusal.as_error()
        object.__setattr__(sent, "admitted", update)
        return update

    def _annotate(self, update: Update, is_sync: bool) -> None:
        update.path = self.paths.get(update.id, "")
        update.began_at = None if is_sync else clock.estimate()
        update.options = self.options.pop(update.id, None)
        if update.action != "START":
            trace = self._tracebacks.pop(update.id, None)
            if update.error is not None and trace:
                update.error.setdefault("StackTrace", trace)
        elif update.type == "STEP":
            update.at_most_once = is_sync
            update.awaits_reply = is_sync or time.monotonic() - self._heard_at > _FRESH_SECONDS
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
        if step_connections.in_transaction() and not sql.is_postgres():
            message = (
                "A durable operation was called inside transaction.atomic(). SQLite has one writer, so its checkpoint "
                "would wait for ever. Open the transaction inside the step."
            )
            self.fail(error_object("Execution.OpenTransaction", message))
            self.suspend()

    def checkpoint(self, *, updates: list[sdk.OperationUpdate], **_: Any) -> sdk.CheckpointOutput:
        report = self.report(updates)
        try:
            changed = self._call(lambda: self.invocation.checkpoint(report))
        except StaleToken:
            self.fenced = True
            raise
        except Invalid as refusal:
            self.fail(refusal.as_error())
            raise
        self._heard_at = time.monotonic()
        operations = [convert.operation(row) for row in changed if not row.discarded]
        return sdk.CheckpointOutput("held by the session", sdk.CheckpointUpdatedExecutionState(operations))

    def report(self, sent: Iterable[Any]) -> Report:
        """These updates, with the log lines and awaits that have gathered."""
        logs = [self.logs.popleft() for _ in range(len(self.logs))]
        awaited = dict(self._awaited.popitem() for _ in range(len(self._awaited)))
        return Report([update.admitted for update in sent if update], logs, awaited)

    def note_awaited(self, operation_id: str, position: int) -> None:
        row = self.invocation.state.operations.get(operation_id)
        if row and row.option("awaited_after") is None:
            self._awaited.setdefault(operation_id, position)

    # ---- the handler's own code

    def run_step(self, identifier: OperationIdentifier, body: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        operation_id = identifier.operation_id
        if operation_id in self._promised:
            self._promised.remove(operation_id)
        elif self.halting:
            self.suspend()
        row = self.invocation.state.operations.get(operation_id)
        attempt = arguments[-1].attempt
        step = step_scope.Step(self.invocation.execution.id, operation_id, row.generation if row else 0, attempt)
        reset = step_scope.current.set(step)
        try:
            return self._run(operation_id, body, arguments)
        finally:
            step_scope.current.reset(reset)

    def run_context(self, identifier: OperationIdentifier, body: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        is_sequence = identifier.sub_type not in ("Map", "Parallel")
        try:
            result = self._run(identifier.operation_id, body, arguments)
        except Exception as error:
            if is_sequence:
                self.note_context_end(identifier.operation_id, repr(error))
            raise
        else:
            if is_sequence:
                self.note_context_end(identifier.operation_id)
            return result
        finally:
            self.contexts.pop(identifier.operation_id, None)

    def _run(self, operation_id: str, body: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with step_connections.operation():
            try:
                return body(*arguments)
            except Exception as error:
                self._tracebacks[operation_id] = convert.stack_trace(error)
                raise

    # ---- changed code

    def note_mismatch(self, error: NonDeterministicExecutionError, asked: OperationIdentifier | None) -> None:
        """Noted as it is raised, because a handler's `except Exception` would swallow it and carry on."""
        recorded = self.invocation.state.operations.get(error.step_id or "")
        if asked is None or asked.operation_id != error.step_id:
            self.fail(mismatch.error(recorded, f"something else ({error})"))
        else:
            self.fail(mismatch.error(recorded, asked))

    def note_context_end(self, context_id: str, raised: str | None = None) -> None:
        """Replay compares only what the code asks for, so a removed last operation would pass unnoticed.

        Live, an exception fails the execution in its own name; in a dry replay it is a finding.
        """
        context = self.contexts.get(context_id)
        if context and (raised is None or self.invocation.dry):
            recorded = self.invocation.state.operations.get(context.next_operation_id())
            if recorded and not recorded.discarded:
                self.fail(mismatch.error(recorded, "nothing more" + (f" (it raises {raised})" if raised else "")))
