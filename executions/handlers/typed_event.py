"""A `@durable_function` whose event is annotated with a dataclass or Pydantic model gets one, and may return one."""

import functools
import inspect
import typing
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from executions.formats import payloads, typed_json
from executions.handlers import Handler, result_objects

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class EventType:
    """The annotation is read on first use, because it may name a class that its module defines further down.

    Pydantic is imported only then too, so that other functions' sandboxes do not pay for it.
    """

    def __init__(self, function: Handler) -> None:
        self._function = function

    @functools.cached_property
    def _adapter(self) -> "TypeAdapter[Any] | None":
        annotation = _annotation(self._function)
        if not typed_json.is_record_class(typing.get_origin(annotation) or annotation):
            return None
        from pydantic import TypeAdapter

        return TypeAdapter(annotation)

    @functools.cached_property
    def schema(self) -> dict[str, Any] | None:
        """None for any other annotation, or none."""
        if self._adapter is None:
            return None
        from executions.formats import record_schema

        return record_schema.of(self._adapter)

    def convert(self, event: Any, context: Any) -> Any:
        if self._adapter is None:
            return event
        given = payloads.parse((context.state.get_input_payload() or "").strip() or "{}")
        session = getattr(context.state, "session", None)
        if session is None:  # on Lambda, where there is nowhere to record the defaults
            return self._build(given)
        from executions.engine.starting import inputs
        from executions.engine.undoing import undo_record
        from executions.formats import record_defaults

        started, invocation = context.lambda_context.started, session.invocation
        if (recorded := inputs.recorded_defaults(started)) is None:
            if undo_record.of_handler(invocation.state.operations.values()):
                return event  # it began without conversion, so its replay must go without
            built = self._build(given)
            defaults = record_defaults.of(built, given)
            recorded = defaults if invocation.dry else session.call(lambda: inputs.record_defaults(started, defaults))
            if recorded == defaults:
                return built
        return record_defaults.rebuild(self._build, given, recorded)

    def _build(self, given: Any) -> Any:
        assert self._adapter is not None
        exact = typed_json.decimals_as_text(given, typed_json.Shapes(self.schema))
        return result_objects.with_sets_in_order(self._adapter.validate_json(payloads.dump(exact)), set())


def _annotation(function: Handler) -> Any:
    """That of the first parameter alone: the others may name what only a type checker imports."""
    try:
        first, *_ = inspect.signature(function).parameters.values()
        holder = SimpleNamespace(__annotations__={"event": first.annotation})
        return typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["event"]
    except (ValueError, NameError, AttributeError, SyntaxError, TypeError):
        return None


def converting(function: Handler) -> Handler:
    event_type = EventType(function)

    @functools.wraps(function)
    def handler(event: Any, context: Any) -> Any:
        return typed_json.without_records(function(event_type.convert(event, context), context), result=True)

    vars(handler)["event_type"] = event_type  # the decorators around this one copy it
    return handler
