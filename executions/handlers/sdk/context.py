"""A DurableContext that tells the session what the wire format leaves out: program order, awaits and mismatches."""

import itertools
import threading
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any

from aws_durable_execution_sdk_python import DurableContext
from aws_durable_execution_sdk_python.context import Callback
from aws_durable_execution_sdk_python.exceptions import NonDeterministicExecutionError
from aws_durable_execution_sdk_python.identifier import OperationIdentifier, OperationIdNamespace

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


class _Branches(dict[str, int]):
    """The indexes of a map's items or a parallel's branches, by operation id. An id is a hash of the index."""

    def __init__(self, parent_id: str) -> None:
        self._ids, self._lock = OperationIdNamespace(parent_id), threading.Lock()

    def __missing__(self, operation_id: str) -> int:
        with self._lock:
            while operation_id not in self:
                self[self._ids.create_id_for_step(len(self))] = len(self)
        return self[operation_id]


class TrackedContext(DurableContext):
    state: DirectState
    path: str
    index: int | None = None  # of the item or branch that this context is, if that has no row to say so
    branches: dict[str, int] | None = None  # a map's or parallel's indexes, by operation id
    # What the operation being asked for runs, and its number of items or branches.
    _function: Any = None
    _size: int | None = None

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
        tracked = _track(child, path, operation_id)
        if self.branches is not None:
            if is_virtual:
                tracked.index = self.branches[operation_id]
            else:
                self.state.session.options[operation_id] = {"index": self.branches[operation_id]}
        elif self._size is not None:
            tracked.branches = _Branches(operation_id)
        elif is_virtual:
            tracked.index = self.index
        return tracked

    def step(self, func: Any, name: str | None = None, config: Any = None) -> Any:
        self._function = func
        return super().step(func, name, config)

    def wait_for_condition(self, check: Any, config: Any, name: str | None = None) -> Any:
        self._function = check
        return super().wait_for_condition(check, config, name)

    def wait_for_callback(self, submitter: Any, name: str | None = None, config: Any = None) -> Any:
        self._function = submitter
        return super().wait_for_callback(submitter, name, config)

    def run_in_child_context(self, func: Any, name: str | None = None, config: Any = None) -> Any:
        self._function = func
        return super().run_in_child_context(func, name, config)

    def map(self, inputs: Any, func: Any, name: str | None = None, config: Any = None) -> Any:
        self._function, inputs = func, inputs if isinstance(inputs, Sized) else list(inputs)
        with self._batch_of(inputs):
            return super().map(inputs, func, name, config)

    def parallel(self, functions: Any, name: str | None = None, config: Any = None) -> Any:
        functions = list(functions)
        with self._batch_of(functions):
            return super().parallel(functions, name, config)

    @contextmanager
    def _batch_of(self, members: Any) -> Iterator[None]:
        self._size = len(members)
        try:
            yield
        finally:
            self._size = None

    def _describe(self, asked: OperationIdentifier) -> None:
        session, function, self._function = self.state.session, self._function, None
        origin = session.origins.of_caller(function)
        options = {"source": origin.source, "size": self._size, "index": self.index}
        if function and not asked.name:
            options["label"] = origin.label or None
        session.options[asked.operation_id] = options

    def _create_step_id(self) -> str:
        position = self._step_counter.increment()
        operation_id = self._create_step_id_for_logical_step(position)
        self.state.session.paths[operation_id] = f"{self.path}/{position}"
        return operation_id

    @contextmanager
    def _replay_aware(self, operation_identifier: OperationIdentifier | None = None, **options: Any) -> Iterator[None]:
        if operation_identifier:
            self._describe(operation_identifier)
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
