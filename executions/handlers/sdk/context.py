"""A DurableContext that tells the session what the wire format leaves out, and refuses what would upset replay."""

import itertools
import threading
from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from typing import Any

from aws_durable_execution_sdk_python import DurableContext
from aws_durable_execution_sdk_python.config import StepConfig, StepSemantics
from aws_durable_execution_sdk_python.context import Callback
from aws_durable_execution_sdk_python.exceptions import NonDeterministicExecutionError, SuspendExecution
from aws_durable_execution_sdk_python.identifier import OperationIdentifier, OperationIdNamespace
from aws_durable_execution_sdk_python.lambda_service import OperationType
from aws_durable_execution_sdk_python.operation.step import StepOperationExecutor
from aws_durable_execution_sdk_python.state import CHECKPOINT_NOT_FOUND, ReplayStatus

from executions.engine import paths
from executions.engine.checkpoints import updates
from executions.errors import Invalid
from executions.handlers import approvals, step_scope
from executions.handlers.identity.origins import Origin
from executions.handlers.sdk import mistakes, waiting_branches
from executions.handlers.sdk.logs import StoredLogger
from executions.handlers.sdk.session import current_context_id
from executions.handlers.sdk.state import DirectState

_PLAIN_STEP, _PAST_THE_RECORD = StepConfig(), nullcontext()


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
    id: str  # its operation's; "" for the handler's own
    path: str
    in_use: threading.Lock  # held for the length of an operation
    index: int | None = None  # of the item or branch that this context is, if that has no row to say so
    branches: _Branches | None = None  # if it is a map or parallel
    suspension: SuspendExecution | None = None  # once raised, nothing more begins here
    skipped_ahead = False  # a stored result has stood in for its operations
    # Of the operation being asked for: the function that it runs, what it invokes, and its items or branches.
    _function: Any = None
    _invoked: str | None = None
    _size: int | None = None

    @staticmethod
    def from_lambda_context(state: Any, *arguments: Any, **options: Any) -> DurableContext:
        context = DurableContext.from_lambda_context(state, *arguments, **options)
        if isinstance(state, DirectState):
            _track(context, "").set_logger(StoredLogger(state))
            state.session.stay.state = state
        return context

    @property
    def position(self) -> int:
        """How many operations this context has asked for."""
        return self._step_counter.get_current()

    def next_operation_id(self) -> str:
        return self._peek_next_operation_id()

    def create_child_context(self, operation_id: str, *, is_virtual: bool = False) -> DurableContext:
        child = super().create_child_context(operation_id, is_virtual=is_virtual)
        session = self.state.session
        # A branch's id does not come from a context's counter, so this is the first that is heard of it.
        path = session.paths.setdefault(operation_id, f"{self.path}/{paths.branch_segment(operation_id)}")
        tracked = _track(child, path, operation_id)
        if self._size is not None:
            tracked.branches = _Branches(operation_id)
        elif is_virtual:
            tracked.index = self.index if self.branches is None else self.branches[operation_id]
        elif self.branches is not None:
            session.options[operation_id] = {"index": self.branches[operation_id], "code": session.mismatches.code}
        return tracked

    # ---- the operations, each noting what the SDK's identifier leaves out

    def step(self, func: Any, name: str | None = None, config: Any = None) -> Any:
        self._function, name, config = func, self._resolve_step_name(name, func), config or _PLAIN_STEP
        with self._operation_replay_aware(config.sub_type or "Step", name, operation_type=OperationType.STEP) as asked:
            executor = StepOperationExecutor(func, config, self.state, asked, self.logger)
            if config.step_semantics is StepSemantics.AT_LEAST_ONCE_PER_RETRY and self.state.start_if_new(asked):
                return executor.execute(CHECKPOINT_NOT_FOUND)
            return executor.process()

    def wait_for_condition(self, check: Any, config: Any, name: str | None = None) -> Any:
        self._function = check
        return super().wait_for_condition(check, config, name)

    def wait_for_callback(self, submitter: Any, name: str | None = None, config: Any = None) -> Any:
        self._function = submitter
        return super().wait_for_callback(submitter, name, config)

    def run_in_child_context(self, func: Any, name: str | None = None, config: Any = None) -> Any:
        self._function = func
        return super().run_in_child_context(func, name, config)

    def invoke(self, function_name: str, payload: Any, name: str | None = None, config: Any = None) -> Any:
        self._invoked = str(function_name)
        return super().invoke(function_name, payload, name, config)

    def map(self, inputs: Any, func: Any, name: str | None = None, config: Any = None) -> Any:
        inputs = inputs if isinstance(inputs, Sized) else list(inputs)
        self._function = func
        with self._batch_of(inputs):
            return super().map(inputs, func, name, config)

    def parallel(self, functions: Any, name: str | None = None, config: Any = None) -> Any:
        with self._batch_of(functions := list(functions)):
            return super().parallel(functions, name, config)

    def create_callback(self, *arguments: Any, **options: Any) -> Callback:
        callback = super().create_callback(*arguments, **options)
        result, session = callback.result, self.state.session

        def awaited_result() -> Any:
            session.note_awaited(callback.operation_id, self.position)
            try:
                return result()
            except SuspendExecution as suspension:
                if not session.stay.wait_for(callback.operation_id, suspension):
                    # A child context may await its parent's callback.
                    session.contexts.get(current_context_id.get(), self).suspension = suspension
                    waiting_branches.note_suspension(session, callback.operation_id, suspension)
                    raise
            return result()

        callback.result = awaited_result  # type: ignore[method-assign]
        return callback

    @contextmanager
    def _batch_of(self, members: Sized) -> Iterator[None]:
        self._size = len(members)
        try:
            yield
        finally:
            self._size = None

    # ---- what every operation passes through

    def _create_step_id(self) -> str:
        if self.suspension:
            # A `finally` block runs as the suspension passes. Its operation would take the position of a later one.
            raise self.suspension
        position = self._step_counter.increment()
        operation_id = self._create_step_id_for_logical_step(position)
        self.state.session.paths[operation_id] = f"{self.path}/{position}"
        return operation_id

    @contextmanager
    def _operation_replay_aware(
        self, sub_type: str, name: str | None = None, *, operation_type: OperationType, is_virtual: bool = False
    ) -> Iterator[OperationIdentifier]:
        asked = OperationIdentifier(
            self._create_step_id(), sub_type, self._parent_id, name, operation_type=operation_type
        )
        session = self.state.session
        origin = self._describe(asked)
        self._take_turn(origin)
        try:
            if operation_type is OperationType.CONTEXT:
                self._check_limits(asked)
            is_replaying = self._replay_status is ReplayStatus.REPLAY
            with self._replay_aware(asked, is_virtual=is_virtual) if is_replaying else _PAST_THE_RECORD:
                if shift := session.mismatches.shifted(asked, origin):
                    session.refuse(shift)
                yield asked
        except SuspendExecution as suspension:
            self.suspension = suspension
            waiting_branches.note_suspension(session, asked.operation_id, suspension)
            raise
        except NonDeterministicExecutionError as error:
            # Noted as it is raised, because a handler's `except Exception` would swallow it and carry on.
            if error.step_id == asked.operation_id:
                session.fail(session.mismatches.different(asked, origin))
            else:
                session.fail(session.mismatches.instead(error.step_id, f"something else ({error})"))
            raise
        finally:
            session.options.pop(asked.operation_id, None)
            self.in_use.release()

    def _describe(self, asked: OperationIdentifier) -> Origin:
        session, function, target = self.state.session, self._function, self._invoked
        self._function = self._invoked = None
        if asked.operation_type is OperationType.CONTEXT and (mistake := mistakes.not_called(function)):
            session.refuse(mistake)
        origin = session.origins.of_caller(function)
        if asked.sub_type == "WaitForCallback" and (approval := approvals.requested.get()):
            target = approval["group"]
        if target:
            origin = origin.aimed_at(target)
        session.options[asked.operation_id] = {
            "source": origin.source,
            "label": (origin.label or None) if function is not None and not asked.name else None,
            "size": self._size,
            "index": self.index,
            "digest": origin.digest or None,
            "call_sites": origin.call_sites[origin.digests[0]] if origin.digests else None,
            "code": session.mismatches.code,
        }
        return origin

    def _take_turn(self, origin: Origin) -> None:
        """Operations get their ids by counting, so each context's must come from its own code, one after another."""
        session = self.state.session
        if step_scope.current.get():
            session.refuse(mistakes.inside_a_step(origin.source))
        is_own = current_context_id.get() in (None, self.id) and session.contexts.get(self.id) is self
        if not (is_own and self.in_use.acquire(blocking=False)):
            session.refuse(mistakes.wrong_context(origin.source))

    def _check_limits(self, asked: OperationIdentifier) -> None:
        """Before the context is entered, since it may have no row, or start a thread for each of its items."""
        session = self.state.session
        if not session.mismatches.recorded(asked.operation_id):
            try:
                updates.check_depth(session.paths[asked.operation_id] + ("/~" if self._size else ""))
                updates.check_operation_count(self._size or 0)
            except Invalid as refusal:
                session.refuse(refusal.as_error())


def _track(context: Any, path: str, operation_id: str = "") -> TrackedContext:
    context.__class__, context.id, context.path = TrackedContext, operation_id, path
    context._step_counter, context.in_use = _Counter(), threading.Lock()
    context.state.session.contexts[operation_id] = context
    return context
