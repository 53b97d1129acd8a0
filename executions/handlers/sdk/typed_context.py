"""The context that a @durable_function gets. It needs no Django, so such a handler can run on Lambda too."""

import functools
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn, TypeVar, cast, overload

from aws_durable_execution_sdk_python import DurableContext, durable_execution
from aws_durable_execution_sdk_python.concurrency.models import BatchResult
from aws_durable_execution_sdk_python.config import (
    ChildConfig,
    Duration,
    InvokeConfig,
    MapConfig,
    ParallelBranch,
    ParallelConfig,
    StepConfig,
    WaitForCallbackConfig,
)
from aws_durable_execution_sdk_python.exceptions import ExecutionError
from aws_durable_execution_sdk_python.types import StepContext, WaitForCallbackContext
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig

from executions.formats import typed_json
from executions.handlers import Handler
from executions.handlers.limit import Limit
from executions.handlers.result_classes import ResultClasses
from executions.handlers.sdk import short_forms
from executions.handlers.sdk.results import Results
from executions.handlers.signal import Signal

T = TypeVar("T")
Item = TypeVar("Item")


def durable_handler(function: Handler) -> Handler:
    @functools.wraps(function)
    def handler(event: Any, given: DurableContext) -> Any:
        context = cast(Context, given)
        context.__class__ = _class_for(given)
        context._begin(function)
        return function(event, context)

    return durable_execution(handler)


def _class_for(context: DurableContext) -> type["Context"]:
    if not hasattr(context.state, "session"):  # on Lambda, or behind register_remote
        return Context
    from executions.handlers.sdk.service_context import ServiceContext  # it imports models

    return ServiceContext


class Context(DurableContext):
    """The SDK's DurableContext, with short forms, more result types, async steps, time, signals, undos and limits."""

    _results: Results
    _default_step: StepConfig

    def _begin(self, handler: Handler) -> None:
        self._results = Results(ResultClasses(handler), self._result_is_unreadable)
        self._default_step = StepConfig(serdes=self._results)

    def create_child_context(self, operation_id: str, *, is_virtual: bool = False) -> "Context":
        child = cast(Context, super().create_child_context(operation_id, is_virtual=is_virtual))
        child.__class__, child._results, child._default_step = type(self), self._results, self._default_step
        return child

    def _storing_types(self, config: Any) -> Any:
        return config if config.serdes else replace(config, serdes=self._results)

    # ---- steps

    @overload
    def step(
        self,
        func: Callable[[], Awaitable[T]],
        name: str | None = None,
        config: StepConfig | None = None,
        *,
        undo: Callable[[T], object] | None = None,
        undo_config: StepConfig | None = None,
        limit: Limit | None = None,
    ) -> T: ...
    @overload
    def step(
        self,
        func: Callable[[], T],
        name: str | None = None,
        config: StepConfig | None = None,
        *,
        undo: Callable[[T], object] | None = None,
        undo_config: StepConfig | None = None,
        limit: Limit | None = None,
    ) -> T: ...
    @overload
    def step(
        self,
        func: Callable[[StepContext], Awaitable[T]],
        name: str | None = None,
        config: StepConfig | None = None,
        *,
        undo: Callable[[T], object] | None = None,
        undo_config: StepConfig | None = None,
        limit: Limit | None = None,
    ) -> T: ...
    @overload
    def step(
        self,
        func: Callable[[StepContext], T],
        name: str | None = None,
        config: StepConfig | None = None,
        *,
        undo: Callable[[T], object] | None = None,
        undo_config: StepConfig | None = None,
        limit: Limit | None = None,
    ) -> T: ...
    def step(
        self,
        func: Callable[..., Any],
        name: str | None = None,
        config: StepConfig | None = None,
        *,
        undo: Callable[[Any], object] | None = None,
        undo_config: StepConfig | None = None,
        limit: Limit | None = None,
    ) -> Any:
        """Run a function, which may be async, and store its result. On replay, return that result.

        `undo` is called with the result if the execution is later cancelled, fails or times out, and `undo_config`
        says how it is retried. With a `limit`, each attempt waits for its turn.
        """
        if undo is not None:
            return self._step_with_undo(lambda: self.step(func, name, config, limit=limit), undo, undo_config)
        body, step_name = short_forms.as_step_body(func), self._resolve_step_name(name, func)
        step_config = self._storing_types(config) if config else self._default_step
        if limit is not None:
            return self._step_with_limit(body, step_name, step_config, limit)
        return super().step(body, step_name, step_config)

    def wait_for_condition(
        self, check: Callable[..., T | Awaitable[T]], config: WaitForConditionConfig[T], name: str | None = None
    ) -> T:
        """Call `check` with the latest state, again and again, until the config's strategy says to stop."""
        body: Any = check and short_forms.as_step_body(check, context_after=1)  # type: ignore[truthy-function]
        return cast(T, super().wait_for_condition(body, config and self._storing_types(config), name))

    def wait_for_callback(
        self,
        submitter: Callable[[str], object] | Callable[[str, WaitForCallbackContext], object],
        name: str | None = None,
        config: WaitForCallbackConfig | None = None,
    ) -> Any:
        """Give a new callback's id to `submitter`, which runs as a step, and wait for the callback's answer."""
        body = short_forms.as_step_body(submitter, context_after=1)
        return super().wait_for_callback(body, self._resolve_step_name(name, submitter), config)

    # ---- child contexts and invokes

    def run_in_child_context(
        self, func: Callable[["Context"], T], name: str | None = None, config: ChildConfig[Any] | None = None
    ) -> T:
        """Group the operations that `func` asks its own context for, and store its result."""
        return super().run_in_child_context(cast(Any, func), name, self._storing_types(config or ChildConfig()))

    def map(  # type: ignore[override]
        self,
        inputs: Iterable[Item],
        func: Callable[["Context", Item, int, Sequence[Item]], T],
        name: str | None = None,
        config: MapConfig[Any] | None = None,
    ) -> BatchResult[T]:
        """Call `func(context, item, index, items)` for each item, side by side."""
        return super().map(cast(Any, inputs), cast(Any, func), name, self._storing_types(config or MapConfig()))

    def parallel(
        self,
        functions: Sequence[Callable[["Context"], T] | ParallelBranch[T]],
        name: str | None = None,
        config: ParallelConfig | None = None,
    ) -> BatchResult[T]:
        """Call each function with a context of its own, side by side."""
        return super().parallel(cast(Any, functions), name, self._storing_types(config or ParallelConfig()))

    def invoke(
        self, function_name: str, payload: Any, name: str | None = None, config: InvokeConfig[Any, Any] | None = None
    ) -> Any:
        """Start another function and wait for its JSON result. The payload may hold dataclasses and Pydantic models."""
        sent = payload if config and config.serdes_payload else typed_json.without_records(payload)
        return super().invoke(function_name, sent, name, config)

    # ---- time

    def wait(self, duration: float | timedelta | Duration, name: str | None = None) -> None:
        """Suspend for this long, rounded up to whole seconds."""
        super().wait(short_forms.duration(duration), name)

    def now(self, name: str = "now") -> datetime:
        """The current time in UTC. Each call is recorded as a step, so a replay gets the same time."""
        return super().step(lambda _: self._read_clock(), name, _NOW)

    def wait_until(self, moment: datetime, name: str | None = None) -> None:
        """Suspend until this time, which must have a time zone. If it has passed, go on."""
        if not isinstance(moment, datetime):
            raise TypeError(f"wait_until takes a datetime with a time zone, not a {type(moment).__name__}.")
        if moment.utcoffset() is None:
            raise ValueError(
                f"wait_until needs a time zone, and {moment} has none. Give it one, as in "
                'datetime(..., tzinfo=ZoneInfo("Europe/Paris")), or start from context.now().'
            )
        self._wait_until(moment, name)

    # ---- signals, progress and continuing as new, which SignalMethods implements

    def wait_for_signal(
        self, *names: str, timeout: float | timedelta | None = None, name: str | None = None
    ) -> Signal | None:
        """Take the oldest signal that has one of these names, waiting for one if need be.

        Returns None once `timeout` seconds have passed. A timeout of 0 only looks.
        """
        _needs_the_service("wait_for_signal")

    def set_progress(self, value: Any) -> None:
        """Show a small JSON value on the execution's page and in lists, in place of the one before."""
        _needs_the_service("set_progress")

    def continue_as_new(self, input: Any = ...) -> NoReturn:
        """End this execution and start the function again with this input, a new history and a new deadline."""
        _needs_the_service("continue_as_new")

    # ---- ServiceContext overrides these

    def _read_clock(self) -> datetime:
        return datetime.now(UTC)

    def _wait_until(self, moment: datetime, name: str | None) -> None:
        # Recorded even if the time has passed: otherwise a replay after it would skip this position.
        self.wait(max(1, math.ceil(moment.timestamp() - self._read_clock().timestamp())), name)

    def _result_is_unreadable(self, operation_id: str, text: str, reason: str) -> None:
        """The SDK goes on to raise SerDesError."""

    def _step_with_undo(self, step: Callable[[], T], undo: Callable[[T], object], config: StepConfig | None) -> T:
        _needs_the_service("A step's undo")

    def _step_with_limit(self, body: Callable[..., Any], name: str | None, config: StepConfig, limit: Limit) -> Any:
        _needs_the_service("A step's limit")


_NOW = StepConfig(sub_type="Now")


def _needs_the_service(feature: str) -> NoReturn:
    raise ExecutionError(f"{feature} works only when a Durable Admin worker runs the handler, and not on Lambda.")
