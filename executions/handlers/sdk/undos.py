"""`context.step(…, undo=…)` as an ordinary invocation sees it: the step's record says that it has an undo."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aws_durable_execution_sdk_python.config import StepConfig

from executions.engine.checkpoints.updates import Update
from executions.idempotency import origin
from executions.models import Execution

T = TypeVar("T")


@dataclass(frozen=True)
class Declared:
    function: Callable[..., Any]
    takes_result: bool
    config: StepConfig | None
    context: Any


class Undos:
    """For one invocation."""

    def __init__(self) -> None:
        self._running: dict[str, Any] = {}  # the steps with an undo that the handler is in, each with its context
        # Set for the replay that collects the undos. It is given a step's id, its undo and its result.
        self.on_result: Callable[[str, Declared, Any], None] | None = None

    def step(self, context: Any, run: Callable[[], T], undo: Callable[..., Any], config: StepConfig | None) -> T:
        """`run` asks for the step itself."""
        declared = Declared(undo, _takes_result(undo), config, context)
        step_id = context.next_operation_id()
        self._running[step_id] = context
        reset = origin.step_id.set(step_id)
        try:
            result = run()
        finally:
            origin.step_id.reset(reset)
            self._running.pop(step_id, None)
        if self.on_result:
            self.on_result(step_id, declared, result)
        return result

    def is_in_a_step_of(self, context: Any) -> bool:
        return context in list(self._running.values())

    def annotate(self, start: Update, execution: Execution) -> None:
        """A step's START usually rides along with a later checkpoint. These two must be recorded before the body runs.

        Otherwise an execution could end, unaware that it has an undo, or a crash could be blamed on the wrong undo.
        """
        if start.id in self._running:
            start.options = (start.options or {}) | {"undo": True}
            start.awaits_reply |= not execution.has_undos
        start.awaits_reply |= execution.undoing

    def annotate_outcome(self, outcome: Update) -> None:
        """Its START is not enough: a retry may have discarded that meanwhile, or earlier code may have sent it."""
        if outcome.id in self._running:
            outcome.options = (outcome.options or {}) | {"undo": True}


def _takes_result(undo: Any) -> bool:
    """An undo that could never be called is refused now, before its step has done anything."""
    if not callable(undo):
        raise TypeError(f"undo= takes a function, such as lambda seat: release(seat), not a {type(undo).__name__}.")
    try:
        parameters = list(inspect.signature(undo, follow_wrapped=False).parameters.values())
        undecorated = list(inspect.signature(undo).parameters.values())
    except ValueError:  # some built-ins have no signature
        return True
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [p for p in parameters if p.default is p.empty and p.kind not in variable]
    if len(required) > 1 or any(p.kind is p.KEYWORD_ONLY for p in required):
        names = ", ".join(p.name for p in required)
        raise TypeError(f"An undo is given one argument, the result of its step, but this one needs {names}.")
    if required:
        return True
    # A decorator that takes any arguments passes them on, so the function under it decides.
    first = next(iter(undecorated if any(p.kind is p.VAR_POSITIONAL for p in parameters) else parameters), None)
    if first is None or first.kind > first.VAR_POSITIONAL:
        return False
    # `lambda item=item: ...` keeps its item, but a module's `def release(seat=None)` cannot have captured anything.
    is_local = "<" in getattr(undo, "__qualname__", "<partial>")
    return first.default is first.empty or (first.default is None and not is_local)
