"""A @durable_function's context in a sandbox, where it can use what only this service has."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from aws_durable_execution_sdk_python.config import StepConfig
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.lambda_service import OperationType

from executions.database import clock
from executions.handlers import Handler
from executions.handlers.identity.origins import Origin
from executions.handlers.limit import Limit
from executions.handlers.sdk import in_place, limited_steps
from executions.handlers.sdk.context import TrackedContext
from executions.handlers.sdk.signals import SignalMethods
from executions.handlers.sdk.typed_context import Context

T = TypeVar("T")


class ServiceContext(SignalMethods, Context, TrackedContext):
    _until: datetime | None = None  # of the wait being asked for

    def _begin(self, handler: Handler) -> None:
        super()._begin(handler)
        self.state.session.is_durable_function = True

    def _describe(self, asked: OperationIdentifier) -> Origin:
        origin = super()._describe(asked)
        options = self.state.session.options[asked.operation_id]
        if self._until:
            options["until"] = self._until.timestamp()
        elif asked.operation_type is OperationType.CHAINED_INVOKE and self._may_hear_in_place():
            options["at_once"] = True  # see GRACE in engine/children.py
        return origin

    def _may_hear_in_place(self) -> bool:
        return "~" in self.path or self.state.session.stay.replays >= in_place.REPLAYS

    def _step_with_undo(self, step: Callable[[], T], undo: Callable[[T], object], config: StepConfig | None) -> T:
        return self.state.session.undos.step(self, step, undo, config)

    def _step_with_limit(self, body: Callable[..., Any], name: str | None, config: StepConfig, limit: Limit) -> Any:
        self._function = body
        return limited_steps.step(self, body, name, config, limit)

    def _read_clock(self) -> datetime:
        return clock.estimate()

    def _wait_until(self, moment: datetime, name: str | None) -> None:
        self._until = moment
        try:
            super()._wait_until(moment, name)
        finally:
            self._until = None

    def _result_is_unreadable(self, operation_id: str, text: str, reason: str) -> None:
        """A handler that caught the error would take a path that the first run did not."""
        session = self.state.session
        if (recorded := session.mismatches.recorded(operation_id)) and recorded.result == text:
            session.refuse(session.mismatches.unreadable(recorded, reason))
