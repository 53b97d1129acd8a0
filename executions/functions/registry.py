"""Declaring functions. Importing this needs no Django set-up."""

import inspect
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack, overload

import jmespath
from jmespath.exceptions import JMESPathError

from executions import limits
from executions.formats import priorities, signal_names, typed_json
from executions.handlers import Handler, typed_event
from executions.handlers.sdk.typed_context import Context, durable_handler
from executions.schedules import declaration
from executions.schedules.timing import BadSchedule

VersionId = tuple[str, str]  # a function's name and version
DurableFunction = Callable[[Any, Context], Any]
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,140}")
_ALIAS = re.compile(r"(?!\d+$)[a-zA-Z0-9_-]{1,128}")


class FunctionError(ValueError):
    """A function is declared wrongly or cannot be loaded. It stops start-up."""


class Options(TypedDict, total=False):
    """What `durable_function` and `register` take. docs/functions.md describes them."""

    version: int | str | None
    aliases: Sequence[str]
    timeout: int | timedelta
    execution_timeout: int | timedelta
    retention_days: int
    isolation: Literal["process", "thread"]
    max_concurrency: int | None
    concurrency_key: str | None
    max_per_key: int | None
    priority: int
    cancel_on: Sequence[str]
    schedule: declaration.Schedules
    idempotency_key: str | None
    idempotency_expires_after: int | timedelta | None
    search: Sequence[str]
    description: str
    example: Any


@dataclass(frozen=True)
class Spec:
    """A function as its code declares it. The fields, but for `schedule`, are those of FunctionVersion."""

    name: str
    version: str
    durable: bool
    timeout: int
    execution_timeout: int
    retention_days: int
    isolation: str
    max_concurrency: int | None
    concurrency_key: str
    max_per_key: int | None
    priority: int
    cancel_on: tuple[str, ...]
    schedule: tuple[declaration.Declared, ...]
    idempotency_key: str
    idempotency_expires_after: int | None
    search: tuple[str, ...]
    aliases: tuple[str, ...]
    description: str
    example: Any
    handler: str  # where it is defined, for people
    # These are no options: they follow from the handler.
    takes_signals: bool
    input_schema: Any

    @property
    def version_id(self) -> VersionId:
        return self.name, self.version

    @property
    def reference(self) -> str:
        """What to start in order to run this code."""
        return self.name if self.version == "$LATEST" else f"{self.name}:{self.version}"


@dataclass(frozen=True)
class Registered:
    declared: Spec
    handler: Handler
    origin: str = ""  # file and line, which tells a second declaration from a second import

    @cached_property
    def spec(self) -> Spec:
        """Not to be read before the handler's module has been imported to its end."""
        event_type = getattr(self.handler, "event_type", None)  # only a @durable_function has one
        if self.declared.cancel_on and event_type is None:
            raise FunctionError(f"Function {self.declared.name!r}: cancel_on needs a @durable_function.")
        try:
            schema = event_type and event_type.schema
        except (TypeError, NameError, RuntimeError) as error:
            message = f"the class that its event is annotated with cannot be built from JSON: {error}"
            raise FunctionError(f"Function {self.declared.name!r}: {message}") from None
        return replace(self.declared, takes_signals=event_type is not None, input_schema=schema)


registered: list[Registered] = []


def declare(
    name: str,
    *,
    version: int | str | None = None,
    durable: bool = True,
    timeout: int | timedelta = 900,
    execution_timeout: int | timedelta = 86400,
    retention_days: int = 14,
    isolation: str = "process",
    max_concurrency: int | None = None,
    concurrency_key: str | None = None,
    max_per_key: int | None = None,
    priority: int = 0,
    cancel_on: Sequence[str] = (),
    schedule: declaration.Schedules = None,
    idempotency_key: str | None = None,
    idempotency_expires_after: int | timedelta | None = None,
    search: Sequence[str] = (),
    aliases: Sequence[str] = (),
    description: str = "",
    example: Any = None,
    handler: str = "",
    takes_signals: bool = False,
    input_schema: Any = None,
) -> Spec:
    """Check a function's options. docs/functions.md describes them."""
    try:
        schedules = declaration.listed(schedule)
        cancelling = tuple(map(signal_names.checked, [cancel_on] if isinstance(cancel_on, str) else cancel_on))
    except (BadSchedule, ValueError) as error:
        raise FunctionError(f"Function {name!r}: {error}") from None
    spec = Spec(
        name=name,
        version="$LATEST" if version is None else str(version),
        durable=durable,
        timeout=_seconds(timeout),
        execution_timeout=_seconds(execution_timeout),
        retention_days=retention_days,
        isolation=isolation,
        max_concurrency=max_concurrency,
        concurrency_key=concurrency_key or "",
        max_per_key=max_per_key,
        priority=priority,
        cancel_on=cancelling,
        schedule=schedules,
        idempotency_key=idempotency_key or "",
        idempotency_expires_after=_seconds(idempotency_expires_after),
        search=(search,) if isinstance(search, str) else tuple(search),
        aliases=(aliases,) if isinstance(aliases, str) else tuple(aliases),
        description=description,
        example=_example(name, example),
        handler=handler,
        takes_signals=takes_signals,
        input_schema=input_schema,
    )
    for problem in filter(None, _problems(spec)):
        raise FunctionError(f"Function {name!r}: {problem}.")
    return spec


def _seconds(value: Any) -> Any:
    return int(value.total_seconds()) if isinstance(value, timedelta) else value


def _example(name: str, example: Any) -> Any:
    try:
        return json.loads(json.dumps(example, allow_nan=False, default=typed_json.as_input))
    except (TypeError, ValueError):
        raise FunctionError(f"Function {name!r}: example must be a JSON value, a dataclass or a model.") from None


def _problems(spec: Spec) -> Iterator[str | None]:
    if not _NAME.fullmatch(str(spec.name)):
        yield "its name must be 1 to 140 letters, digits, hyphens and underscores; pass name=..."
    if not re.fullmatch(r"\$LATEST|[1-9]\d{0,8}", spec.version):
        yield f"version must be a whole number from 1, not {spec.version!r}"
    for option in limits.CONFIGURATION:
        yield limits.configuration_problem(option, getattr(spec, option))
    if spec.isolation not in ("process", "thread"):
        yield f'isolation must be "process" or "thread", not {spec.isolation!r}'
    for option in ("max_concurrency", "max_per_key", "idempotency_expires_after"):
        value = getattr(spec, option)
        if value is not None and not (type(value) is int and 0 < value < 2**31):
            yield f"{option} must be a whole number above 0, not {value!r}"
    if bool(spec.concurrency_key) != (spec.max_per_key is not None):
        yield "concurrency_key and max_per_key go together: give both, or neither"
    yield priorities.problem(spec.priority)
    for alias in spec.aliases:
        if not _ALIAS.fullmatch(alias):
            yield f"the alias {alias!r} must be letters, digits, hyphens and underscores, and not a number"
    for expression in filter(None, (spec.idempotency_key, spec.concurrency_key, *spec.search)):
        try:
            jmespath.compile(expression)
        except (JMESPathError, TypeError):
            yield f"{expression!r} is not a JMESPath expression"
    if any(len(expression) > 200 for expression in spec.search):
        yield "a search field can be at most 200 characters"


def register(handler: Handler, name: str | None = None, **options: Any) -> Handler:
    """Register an unmodified `@durable_execution` handler or, with `durable=False`, a plain `(event, context)` one."""
    function = inspect.unwrap(handler)
    name = name or str(getattr(function, "__name__", ""))
    if inspect.iscoroutinefunction(function):
        raise FunctionError(f"Function {name!r}: a handler cannot be `async def`.")
    options.setdefault("description", (inspect.getdoc(function) or "").partition("\n\n")[0])
    options.setdefault("handler", f"{function.__module__}.{getattr(function, '__qualname__', name)}")
    code = getattr(function, "__code__", None)
    origin = f"{os.path.realpath(code.co_filename)}:{code.co_firstlineno}" if code else options["handler"]
    add(handler, name, origin, options)
    return handler


def add(handler: Handler, name: str, origin: str, options: dict[str, Any]) -> None:
    if unknown := options.keys() - {*Options.__annotations__, "durable", "handler"}:
        raise FunctionError(f"Function {name!r}: there is no option {min(unknown)!r}.")
    registered.append(Registered(declare(name, **options), handler, origin))


@overload
def durable_function(
    function: DurableFunction, /, *, name: str | None = None, **options: Unpack[Options]
) -> Handler: ...
@overload
def durable_function(
    *, name: str | None = None, **options: Unpack[Options]
) -> Callable[[DurableFunction], Handler]: ...
def durable_function(function: DurableFunction | None = None, /, **options: Any) -> Any:
    """Make and register a durable handler, which gets a `Context` and, if its event is annotated, a typed input."""
    if function is None:
        return lambda decorated: durable_function(decorated, **options)
    if not callable(function):
        raise FunctionError(f"durable_function takes keyword options only: write name={function!r}.")
    return register(durable_handler(typed_event.converting(function)), **options)
