"""Turning each function of a template into a source that a sandbox can load, and naming all that is skipped."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from executions.functions import registry
from executions.functions.registry import FunctionError
from executions.functions.sam import code, environment, schedules, triggers
from executions.functions.sam.cloudformation import is_intrinsic
from executions.functions.sam.code import Skipped
from executions.functions.sam.resources import FUNCTIONS, Resources
from executions.functions.task_root import TaskRoot

logger = logging.getLogger(__name__)
_NESTED = ("AWS::Serverless::Application", "AWS::CloudFormation::Stack")


def sources(template: str, parameters: Mapping[str, str]) -> list[TaskRoot]:
    """One source for each function, so that each is imported in a process of its own."""
    with _inside(f"Cannot load {template}"):
        path = Path(template.strip()).expanduser().resolve()
        loader = _Loader(Resources(path, parameters))
        functions, warnings = loader.functions(), list(dict.fromkeys(loader.warnings))
        if not functions:
            raise FunctionError("\n".join(["it has no Python function that can run here.", *warnings]))
    for warning in warnings:
        logger.warning("%s: %s", path.name, warning)
    return functions


@contextmanager
def _inside(place: str) -> Iterator[None]:
    try:
        yield
    except FunctionError as error:
        raise FunctionError(f"{place}: {error}") from None


class _Loader:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.warnings: list[str] = []

    def functions(self) -> list[TaskRoot]:
        found = []
        for logical_id in self._resources.all:
            try:
                with _inside(logical_id):
                    found += self._resource(logical_id)
            except Skipped as why:
                self.warnings.append(f"{logical_id} is skipped: {why}.")
        return found

    def _resource(self, logical_id: str) -> list[TaskRoot]:
        kind = self._resources.type(logical_id)
        if logical_id.startswith("Fn::"):
            raise Skipped("loops and macros are expanded by AWS. Write out any function that it makes")
        if kind in _NESTED:
            raise Skipped("it is a nested application. Load its template with a --template of its own")
        if kind not in FUNCTIONS:
            return []
        if not self._resources.is_created(logical_id):
            condition = self._resources.all[logical_id]["Condition"]
            raise Skipped(f"its condition {condition} is false. Use --parameter to change what that depends on")
        return [self._function(logical_id)]

    def _function(self, logical_id: str) -> TaskRoot:
        resources, properties = self._resources, self._resources.properties(logical_id)
        code.require_python(resources, properties)
        folder, inline_code = code.of_function(resources, logical_id)
        name, options = resources.function_name(logical_id), self._options(logical_id, properties)
        if options.get("max_concurrency") == 0:
            raise Skipped("ReservedConcurrentExecutions is 0, which switches it off. Raise or remove that key")
        registry.declare(name, **options)
        if declared := schedules.of_function(resources, logical_id, self.warnings.append):
            options["schedule"] = declared
        self.warnings += [f"{logical_id}: {message}" for message in triggers.skipped(resources, logical_id)]
        return TaskRoot(
            origin=f"{resources.path}: {logical_id}",
            name=name,
            options=options,
            folder=folder,
            inline_code=inline_code,
            layers=tuple(self._layers(properties)),
            environment=environment.of_function(resources, properties, self.warnings.append),
        )

    def _options(self, logical_id: str, properties: dict[str, Any]) -> dict[str, Any]:
        text, durable_config = self._resources.text, self._resources.section(properties, "DurableConfig")
        numbers = {
            "timeout": text(properties, "Timeout"),
            "execution_timeout": text(durable_config, "ExecutionTimeout"),
            "retention_days": text(durable_config, "RetentionPeriodInDays"),
            "max_concurrency": text(properties, "ReservedConcurrentExecutions"),
        }
        options = {option: int(typed) if typed.isdecimal() else typed for option, typed in numbers.items()} | {
            "durable": self._resources.evaluate.value(properties.get("DurableConfig")) is not None,
            "handler": text(properties, "Handler"),
            "aliases": self._resources.aliases(logical_id),
            "description": "" if is_intrinsic(written := properties.get("Description")) else str(written or "").strip(),
        }
        return {option: value for option, value in options.items() if value not in ("", ())}

    def _layers(self, properties: dict[str, Any]) -> Iterator[Path]:
        """The last one first, as on Lambda."""
        for reference in reversed(code.layers(self._resources, properties)):
            name = code.layer_name(reference)
            try:
                with _inside(f"layer {name}"):
                    yield from code.of_layer(self._resources, reference)
            except Skipped as why:
                self.warnings.append(f"the layer {name} is skipped: {why}.")
