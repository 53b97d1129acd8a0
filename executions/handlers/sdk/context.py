"""A DurableContext that tells the session what the wire format leaves out: program order, awaits and mismatches."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aws_durable_execution_sdk_python import DurableContext
from aws_durable_execution_sdk_python.context import Callback
from aws_durable_execution_sdk_python.exceptions import NonDeterministicExecutionError
from aws_durable_execution_sdk_python.identifier import OperationIdentifier

from executions.engine import paths
from executions.handlers.sdk.logs import StoredLogger
from executions.handlers.sdk.state import DirectState


class _Counter:
    """The SDK's makes an Event for every increment, to serve threads in order. A context belongs to one thread."""

    def __init__(self) -> None:
        self._numbers, self._current = itertools.count(1), 0

    def increment(self) -> int:
        self._current = number = next(self._numbers)
        return number

    def get_current(self) -> int:
        return self._current


class TrackedContext(DurableContext):
    state: DirectState
    path: str

    @staticmethod
    def from_lambda_context(state: Any, *arguments: Any, **options: Any) -> DurableContext:
        context = DurableContext.from_lambda_context(state, *arguments, **options)
        if isinstance(state, DirectState):
            _track(context, "").set_logger(StoredLogger(state))
        return context

    @property
    def position(self) -> int:
        """How many operations this context has asked for."""
        return self._step_counter.get_current()

    def create_child_context(self, operation_id: str, *, is_virtual: bool = False) -> DurableContext:
        child = super().create_child_context(operation_id, is_virtual=is_virtual)
        # A branch's id does not come from a context's counter, so this is the first that is heard of it.
        path = self.state.session.paths.setdefault(operation_id, f"{self.path}/{paths.branch_segment(operation_id)}")
        return _track(child, path, operation_id)

    def _create_step_id(self) -> str:
        position = self._step_counter.increment()
        operation_id = self._create_step_id_for_logical_step(position)
        self.state.session.paths[operation_id] = f"{self.path}/{position}"
        return operation_id

    @contextmanager
    def _replay_aware(self, operation_identifier: OperationIdentifier | None = None, **options: Any) -> Iterator[None]:
        try:
            with super()._replay_aware(operation_identifier, **options):
                yield
        except NonDeterministicExecutionError as error:
            self.state.session.note_mismatch(error, operation_identifier)
            raise

    def create_callback(self, *arguments: Any, **options: Any) -> Callback:
        callback = super().create_callback(*arguments, **options)
        result = callback.result

        def awaited_result() -> Any:
            self.state.session.note_awaited(callback.operation_id, self.position)
            return result()

        callback.result = awaited_result  # type: ignore[method-assign]
        return callback

    def next_operation_id(self) -> str:
        return self._peek_next_operation_id()


def _track(context: Any, path: str, operation_id: str = "") -> TrackedContext:
    context.__class__, context.path, context._step_counter = TrackedContext, path, _Counter()
    context.state.session.contexts[operation_id] = context
    return context
