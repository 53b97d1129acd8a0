"""The Python functions of a SAM template."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from executions import conf
from executions.functions import cloudformation, registry
from executions.functions.cloudformation import Evaluator, Unknown, is_intrinsic, mapping
from executions.functions.registry import FunctionError
from executions.functions.task_root import TaskRoot

logger = logging.getLogger(__name__)
_FUNCTION, _LAYER = "AWS::Serverless::Function", "AWS::Serverless::LayerVersion"


def sources(template: str, parameters: Mapping[str, str]) -> list[TaskRoot]:
    """One source for each function, so that each is imported in a process of its own."""
    with _inside(f"Cannot load {template}"):
        return _Template(Path(template.strip()).expanduser().resolve(), parameters).functions()


@contextmanager
def _inside(place: str) -> Iterator[None]:
    try:
        yield
    except FunctionError as error:
        raise FunctionError(f"{place}: {error}") from None


def _merged(general: Any, own: Any) -> Any:
    """SAM's rule for Globals: mappings merge, lists add up, and anything else is replaced."""
    if isinstance(general, dict) and isinstance(own, dict) and not is_intrinsic(general) and not is_intrinsic(own):
        return general | {key: _merged(general.get(key), value) for key, value in own.items()}
    if isinstance(general, list) and isinstance(own, list):
        return general + own
    return general if own is None else own


class _Template:
    def __init__(self, path: Path, parameters: Mapping[str, str]) -> None:
        document = cloudformation.read(path)
        self._path, self._resources = path, document["Resources"]
        self._globals = mapping(mapping(document.get("Globals"), "Globals").get("Function"), "Globals.Function")
        self._evaluate = Evaluator(document, parameters, self._attribute)
        self._stand_ins: dict[str, str] = {}

    def functions(self) -> list[TaskRoot]:
        found, skipped = [], []
        for logical_id, resource in self._resources.items():
            with _inside(logical_id):
                if self._type(logical_id) != _FUNCTION:
                    continue
                if "Condition" in resource and not self._evaluate.holds(self._evaluate.text(resource["Condition"])):
                    continue
                if self._text(self._properties(logical_id), "Runtime").lower().startswith("python"):
                    found.append(self._function(logical_id))
                else:
                    skipped.append(logical_id)
        if not found:
            raise FunctionError(f"it has no {_FUNCTION} with a Python runtime.")
        if skipped:
            logger.info("%s: skipped for want of a Python runtime: %s", self._path.name, ", ".join(map(str, skipped)))
        for variable, why in self._stand_ins.items():
            logger.warning("%s: %s holds a stand-in until you set it: %s", self._path.name, variable, why)
        return found

    def _type(self, logical_id: str) -> str:
        resource = self._resources.get(logical_id)
        return str(resource.get("Type")).strip() if isinstance(resource, dict) else ""

    def _properties(self, logical_id: str) -> dict[str, Any]:
        own = mapping(self._resources[logical_id].get("Properties"), "Properties")
        return _merged(self._globals, own) if self._type(logical_id) == _FUNCTION else own

    def _text(self, properties: dict[str, Any], key: str) -> str:
        return self._evaluate.text(properties.get(key)).strip()

    def _section(self, properties: dict[str, Any], key: str) -> dict[str, Any]:
        return mapping(self._evaluate.value(properties.get(key)), key)

    def _attribute(self, logical_id: str, attribute: str) -> str | None:
        if self._type(logical_id) != _FUNCTION:
            return None
        properties = self._properties(logical_id)
        name = self._text(properties, "FunctionName") or logical_id
        if attribute == "Alias":
            return conf.function_arn(name, self._text(properties, "AutoPublishAlias"))
        known = {"": name, "Arn": conf.function_arn(name), "Version": conf.function_arn(name, "$LATEST")}
        return (known | {"Version.Version": "$LATEST"}).get(attribute)

    def _function(self, logical_id: str) -> TaskRoot:
        properties = self._properties(logical_id)
        name, options = self._attribute(str(logical_id), "") or "", self._options(properties)
        registry.declare(name, **options)
        inline_code = self._evaluate.text(properties.get("InlineCode"))
        return TaskRoot(
            origin=f"{self._path}: {logical_id}",
            name=name,
            options=options,
            folder=self._path.parent if inline_code else self._folder(properties, "CodeUri"),
            inline_code=inline_code,
            layers=self._layers(properties),
            environment=self._environment(properties),
        )

    def _options(self, properties: dict[str, Any]) -> dict[str, Any]:
        durable_config = self._section(properties, "DurableConfig")
        numbers = {
            "timeout": self._text(properties, "Timeout"),
            "execution_timeout": self._text(durable_config, "ExecutionTimeout"),
            "retention_days": self._text(durable_config, "RetentionPeriodInDays"),
        }
        options = {option: int(text) if text.isdecimal() else text for option, text in numbers.items()} | {
            "durable": self._evaluate.value(properties.get("DurableConfig")) is not None,
            "handler": self._text(properties, "Handler"),
            "aliases": self._text(properties, "AutoPublishAlias"),
            "description": "" if is_intrinsic(properties.get("Description")) else self._text(properties, "Description"),
        }
        return {option: value for option, value in options.items() if value != ""}

    def _folder(self, properties: dict[str, Any], key: str) -> Path:
        uri = self._evaluate.value(properties.get(key))
        folder = (self._path.parent / str(uri or ".").strip().replace("\\", "/")).resolve()
        if not folder.is_dir():
            raise FunctionError(f"{key} must be a folder on this machine, relative to the template, not {uri!r}.")
        return folder

    def _layers(self, properties: dict[str, Any]) -> tuple[Path, ...]:
        """Those that this template builds from a folder, the last one first as on Lambda."""
        layers = properties.get("Layers")
        named = (
            [str(layer.get("Ref")) for layer in layers if isinstance(layer, dict)] if isinstance(layers, list) else []
        )
        uris = [self._properties(name).get("ContentUri") for name in named if self._type(name) == _LAYER]
        folders = [self._path.parent / uri for uri in reversed(uris) if isinstance(uri, str)]
        # `sam build` moves a layer's code under python/; one that needs no build has it there already.
        return tuple(folder / "python" if (folder / "python").is_dir() else folder for folder in folders)

    def _environment(self, properties: dict[str, Any]) -> dict[str, str]:
        environment = {}
        for key, node in self._section(self._section(properties, "Environment"), "Variables").items():
            variable = cloudformation.text(key)
            try:
                if node is None or self._evaluate.value(node) is not None:
                    environment[variable] = self._evaluate.text(node)
            except Unknown as unknown:
                # A handler may read it at import, so it must be set to something.
                environment[variable] = os.environ.get(variable, unknown.name)
                if variable not in os.environ:
                    self._stand_ins[variable] = str(unknown)
            except FunctionError as error:
                raise FunctionError(f"variable {variable}: {error}") from None
        return environment
