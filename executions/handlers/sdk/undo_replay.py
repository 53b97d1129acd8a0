"""The replay that finds the undos of an execution's steps. It begins nothing and records nothing.

An ordinary replay skips a context that has finished. This one first runs the code of each that holds an undo, whether
it succeeded, failed or was abandoned, and then lets the SDK give the handler the recorded outcome.
"""

import copy
import functools
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aws_durable_execution_sdk_python.concurrency.executor import ConcurrentExecutor
from aws_durable_execution_sdk_python.exceptions import NonDeterministicExecutionError, SuspendExecution
from aws_durable_execution_sdk_python.operation.child import ChildOperationExecutor

from executions.engine import paths
from executions.engine.checkpoints.invocation import DryInvocation
from executions.engine.undoing import undo_record
from executions.errors import MISMATCH, ErrorObject
from executions.handlers import Handler, closures
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.undos import Declared
from executions.models import Execution, Operation


@dataclass
class Found:
    declared: Declared
    result: Any
    variables: closures.Values


class Collector(Session):
    def __init__(
        self, handler: Handler, execution: Execution, operations: Iterable[Operation], steps: list[Operation]
    ) -> None:
        """It looks for the undos of `steps`."""
        super().__init__(DryInvocation(execution, operations), handler, lambda action: action(), draining=lambda: True)
        self.undos.on_result = self._note
        self.problems: list[ErrorObject] = []
        self.opening: set[str] = set()  # maps and parallels whose branches are being entered one by one
        self._wanted = {step.id: step for step in steps}
        self._holders = undo_record.holders(steps)
        self._found: dict[str, Found] = {}
        self._entered: set[str] = set()
        self._closures = closures.Closures()
        # An undo may read what the code after its step sets, so that code is left out only if it has killed a replay.
        # Changed code is replayed to its end, since only a later operation may show that an earlier one has moved.
        self._may_stop_early = self._last_replay_died() and not self.mismatches.code_has_changed()

    def _last_replay_died(self) -> bool:
        state = self.invocation.state
        in_an_undo = any(undo_record.is_undo(row) and row.status == "STARTED" for row in state.operations.values())
        return bool(state.execution.crashes or state.execution.lost_workers) and not in_an_undo

    def fail(self, error: ErrorObject) -> None:
        """A mismatch in one branch must not keep the undos of the others from being found."""
        self.problems.append(error)

    def _note(self, step_id: str, declared: Declared, result: Any) -> None:
        variables = self._closures.remember(declared.function, result)
        if step_id in self._wanted and step_id not in self._found:
            # A copy, because the handler may go on to change the result.
            self._found[step_id] = Found(declared, copy.deepcopy(result), variables)
        if len(self._found) == len(self._wanted) and self._may_stop_early and not self._closures.awaits_assignments:
            self.suspend_between_operations()

    def found(self) -> dict[str, Found]:
        """By step id. An undo at or after a mismatch may have been given another step's result, and is left out."""
        ids = (json.loads(error["ErrorData"])["operation"] for error in self.problems if error["ErrorType"] == MISMATCH)
        doubted = [row for operation_id in ids if (row := self.mismatches.recorded(operation_id))]
        left_out = {row.id for row in doubted + undo_record.after(self._wanted.values(), doubted)}
        return {
            step_id: Found(found.declared, found.result, closures.changed_since(found.variables))
            for step_id, found in self._found.items()
            if step_id not in left_out
        }

    def enter(self, executor: ChildOperationExecutor[Any]) -> None:
        """Before the SDK deals with a context."""
        row = self.mismatches.recorded(executor.operation_identifier.operation_id)
        if row is None or row.path not in self._holders or row.id in self._entered:
            return
        if not row.is_batch and (not row.finished or row.replay_children):
            return  # the SDK enters these itself
        executor.operation_identifier.validate_checkpoint(executor.state.get_checkpoint_result(row.id).operation)
        self._entered.add(row.id)
        self.opening.add(row.id)
        with suppress(Exception, SuspendExecution):
            self.run_context(executor.operation_identifier, executor.func)
        self.opening.remove(row.id)
        if not row.finished:
            self.suspend()

    def enter_branches(self, batch: ConcurrentExecutor[Any, Any], context: Any) -> None:
        """One after another: the SDK would stop as soon as enough of them had finished or failed."""
        for branch in batch.executables:
            branch_id = batch.operation_id_namespace.create_id_for_step(branch.index)
            if f"{context.path}/{paths.branch_segment(branch_id)}" in self._holders:
                with suppress(Exception, SuspendExecution):
                    try:
                        batch._execute_item_in_child_context(context, branch)
                    except NonDeterministicExecutionError as error:
                        self.fail(self.mismatches.instead(error.step_id, f"something else ({error})"))
        self.suspend()


def _collector(state: Any) -> Collector | None:
    session = getattr(state, "session", None)
    return session if isinstance(session, Collector) else None


def _entering(process: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(process)
    def wrapper(executor: ChildOperationExecutor[Any]) -> Any:
        if collector := _collector(executor.state):
            collector.enter(executor)
        return process(executor)

    return wrapper


def _entering_branches(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def wrapper(batch: ConcurrentExecutor[Any, Any], state: Any, executor_context: Any, *more: Any) -> Any:
        if (collector := _collector(state)) and executor_context.id in collector.opening:
            collector.enter_branches(batch, executor_context)
        return run(batch, state, executor_context, *more)

    return wrapper


ChildOperationExecutor.process = _entering(ChildOperationExecutor.process)  # type: ignore[method-assign]
ConcurrentExecutor.execute = _entering_branches(ConcurrentExecutor.execute)  # type: ignore[method-assign]
ConcurrentExecutor.replay = _entering_branches(ConcurrentExecutor.replay)  # type: ignore[method-assign]
