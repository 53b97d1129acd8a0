"""What a @durable_function's context adds for a long life: signals, progress and continuing as new."""

import json
import math
from datetime import timedelta
from typing import Any, NoReturn

from aws_durable_execution_sdk_python.config import CallbackConfig, Duration
from aws_durable_execution_sdk_python.context import Callback
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.state import ExecutionState

from executions import limits
from executions.engine.ending import Outcome
from executions.engine.starting import inputs
from executions.errors import Invalid, error_object
from executions.formats import payloads, signal_names, typed_json
from executions.handlers import step_scope
from executions.handlers.identity.origins import Origin
from executions.handlers.sdk.context import TrackedContext
from executions.handlers.sdk.session import current_context_id
from executions.handlers.signal import Signal
from executions.models.operation import WAIT_FOR_SIGNAL


class SignalMethods(TrackedContext):
    _wait_options: dict[str, Any] | None = None  # of the signal wait being asked for

    def wait_for_signal(
        self, *names: str, timeout: float | timedelta | None = None, name: str | None = None
    ) -> Signal | None:
        """Take the oldest signal that has one of these names, waiting for one if need be.

        Returns None once `timeout` seconds have passed. A timeout of 0 only looks, and without one the wait lasts as
        long as the execution. `name` labels the wait in the timeline.
        """
        wanted = sorted({signal_names.checked(each) for each in names})
        if not 1 <= len(wanted) <= limits.SIGNAL_NAMES_PER_WAIT:
            raise ValueError(f"wait_for_signal takes 1 to {limits.SIGNAL_NAMES_PER_WAIT} signal names.")
        seconds = _seconds(timeout)
        self._invoked = "\n".join(wanted)
        self._wait_options = {"signals": wanted, "only_looks": seconds == 0 or None, "awaited_after": self.position + 1}
        try:
            wait = self.create_callback(name, CallbackConfig(timeout=Duration(seconds or 0), sub_type=WAIT_FOR_SIGNAL))
        finally:
            self._invoked = self._wait_options = None
        taken = wait.result()
        return None if taken is None else Signal(**json.loads(taken))

    def _describe(self, asked: OperationIdentifier) -> Origin:
        origin = super()._describe(asked)
        if self._wait_options:
            self.state.session.options[asked.operation_id] |= self._wait_options
        return origin

    def set_progress(self, value: Any) -> None:
        """Show a small JSON value on the execution's page and in lists, in place of the one before."""
        text = payloads.serialize(value, "The progress") or "null"
        if (size := len(text.encode(errors="surrogatepass"))) > limits.PROGRESS_BYTES:
            raise ValueError(f"The progress is {size:,} bytes as JSON; the limit is {limits.PROGRESS_BYTES:,}.")
        session = self.state.session
        caller = session.contexts.get(current_context_id.get() or "", self)  # an item may use the handler's context
        if session.invocation.dry or (not step_scope.current.get() and caller._has_been_here()):
            return
        if session.invocation.set_progress(text):
            # The background thread sends this in a moment, so a loop of calls costs few writes and never waits.
            ExecutionState.create_checkpoint(self.state, None, is_sync=False)

    def _has_been_here(self) -> bool:
        """Whether an earlier invocation ran the code that lies between this context's last operation and its next."""
        if self.suspension or self.in_use.locked():
            return self.suspension is not None
        invocation = self.state.session.invocation
        operations = invocation.state.operations
        if following := operations.get(self.next_operation_id()):
            return not following.discarded
        if not self.position:
            return False
        # Replay also passes through the ends of flat map items, and through code that goes on to await a callback.
        # Such code has run before unless what it follows finished after the progress was last written.
        causes = [self._create_step_id_for_logical_step(self.position), *vars(self).get("_callback_ids", ())]
        rows = (operations.get(operation_id) for operation_id in causes)
        return all(row and row.revision <= invocation.earlier_progress_revision for row in rows)

    def create_callback(self, *arguments: Any, **options: Any) -> Callback:
        is_awaited_at_once = self._wait_options is not None
        callback = super().create_callback(*arguments, **options)
        if not is_awaited_at_once:
            vars(self).setdefault("_callback_ids", []).append(callback.operation_id)
        return callback

    def continue_as_new(self, input: Any = payloads.ABSENT) -> NoReturn:
        """End this execution and start the function again with this input, a new history and a new deadline."""
        session = self.state.session
        if self.suspension:
            raise self.suspension
        if self.id or current_context_id.get() or step_scope.current.get() or self.in_use.locked():
            session.refuse(_NOT_THE_HANDLER)
        try:
            text = payloads.serialize(input, "The input of continue_as_new") or "{}"
            payloads.check_size(text, limits.INPUT_BYTES, "The input of continue_as_new")
            if not session.halting and (places := typed_json.decimal_places(input)):
                session.call(lambda: inputs.check_decimals(session.invocation.execution.function, places))
        except Invalid as refusal:
            session.refuse(refusal.as_error())
        session.check_nothing_is_left("")
        invocation = session.invocation
        if not (session.outcome or invocation.execution.undoing) and (invocation.dry or not session.halting):
            invocation.next_input, session.outcome = text, Outcome("SUCCEEDED")
        session.suspend_between_operations()


def _seconds(timeout: float | timedelta | None) -> int | None:
    """Rounded up. A time left that has run out only looks."""
    if timeout is None:
        return None
    if isinstance(timeout, Duration):
        return timeout.to_seconds()
    return max(0, math.ceil(timeout.total_seconds() if isinstance(timeout, timedelta) else timeout))


_NOT_THE_HANDLER = error_object(
    "Execution.WrongContext",
    "continue_as_new ends the whole execution, so only the handler itself may call it, on its own context. Return "
    "from the step, child context, map item or branch first.",
)
