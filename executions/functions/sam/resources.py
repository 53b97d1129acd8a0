"""A template's resources as SAM sees them: with Globals applied, and with generated aliases and versions."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from executions import conf
from executions.functions.registry import FunctionError
from executions.functions.sam import cloudformation
from executions.functions.sam.cloudformation import Evaluator, is_intrinsic, mapping

SAM_FUNCTION = "AWS::Serverless::Function"
FUNCTIONS = (SAM_FUNCTION, "AWS::Lambda::Function")
_ALIAS, _VERSION = "AWS::Lambda::Alias", "AWS::Lambda::Version"


def _merged(general: Any, own: Any) -> Any:
    """SAM's rule for Globals: mappings merge, lists add up, and anything else is replaced."""
    if isinstance(general, dict) and isinstance(own, dict) and not is_intrinsic(general) and not is_intrinsic(own):
        return general | {key: _merged(general.get(key), value) for key, value in own.items()}
    if isinstance(general, list) and isinstance(own, list):
        return general + own
    return general if own is None else own


class Resources:
    def __init__(self, path: Path, parameters: Mapping[str, str]) -> None:
        document = cloudformation.read(path)
        self.path, self.all = path, {str(name): resource for name, resource in document["Resources"].items()}
        self.evaluate = Evaluator(document, parameters, self.attribute)
        self._globals = mapping(mapping(document.get("Globals"), "Globals").get("Function"), "Globals.Function")

    def type(self, logical_id: str) -> str:
        resource = self.all.get(logical_id)
        return str(resource.get("Type")).strip() if isinstance(resource, dict) else ""

    def of_type(self, *types: str) -> Iterator[str]:
        return (logical_id for logical_id in self.all if self.type(logical_id) in types)

    def is_created(self, logical_id: str) -> bool:
        condition = self.all[logical_id].get("Condition")
        return condition is None or self.evaluate.holds(self.evaluate.text(condition))

    def properties(self, logical_id: str) -> dict[str, Any]:
        own = mapping(self.all[logical_id].get("Properties"), "Properties")
        if self.type(logical_id) != SAM_FUNCTION:
            return own
        ignored = self.all[logical_id].get("IgnoreGlobals") or []
        if ignored == "*":
            return own
        if not isinstance(ignored, list) or any(str(key) not in self._globals for key in ignored):
            raise FunctionError(f"IgnoreGlobals must be '*' or a list of keys of Globals.Function, not {ignored!r}.")
        return _merged({key: value for key, value in self._globals.items() if key not in ignored}, own)

    def text(self, properties: dict[str, Any], key: str) -> str:
        return self.evaluate.text(properties.get(key)).strip()

    def section(self, properties: dict[str, Any], key: str) -> dict[str, Any]:
        return mapping(self.evaluate.value(properties.get(key)), key)

    def function_name(self, logical_id: str) -> str:
        return self.text(self.properties(logical_id), "FunctionName") or logical_id

    def aliases(self, logical_id: str) -> tuple[str, ...]:
        """Those that point at the code in this template. One that names a numbered version means older code."""
        found = [self.text(self.properties(logical_id), "AutoPublishAlias")]
        for alias in self.of_type(_ALIAS):
            properties = self.properties(alias)
            if logical_id in references(properties.get("FunctionName")) and self.is_created(alias):
                current = self.text(properties, "FunctionVersion") == "$LATEST"
                found.append(self.text(properties, "Name") if current else "")
        return tuple(dict.fromkeys(filter(None, found)))

    def attribute(self, logical_id: str, attribute: str) -> str | None:
        """What `Ref`, with an empty attribute, or `GetAtt` gives. None if only AWS would know."""
        kind = self.type(logical_id)
        if kind in FUNCTIONS:
            name, alias = self.function_name(logical_id), self.text(self.properties(logical_id), "AutoPublishAlias")
            generated, _, rest = attribute.partition(".")
            if generated == "Version":
                return _of_qualified(name, "$LATEST", rest)
            if generated == "Alias":
                return _of_qualified(name, alias, rest) if alias else None
            return {"": name, "Arn": conf.function_arn(name)}.get(attribute)
        if kind in (_ALIAS, _VERSION):
            properties = self.properties(logical_id)
            name = self.text(properties, "FunctionName").rpartition(":function:")[2]
            return _of_qualified(name, self.text(properties, "Name") if kind == _ALIAS else "$LATEST", attribute)
        return None if kind else self._of_generated_alias(logical_id, attribute)

    def _of_generated_alias(self, logical_id: str, attribute: str) -> str | None:
        for function in self.of_type(SAM_FUNCTION):
            if logical_id.startswith(f"{function}Alias"):
                alias = self.text(self.properties(function), "AutoPublishAlias")
                # A logical id holds only letters and digits, so SAM respells the alias.
                if alias and logical_id == f"{function}Alias{alias.replace('-', 'D').replace('_', 'U')}":
                    return _of_qualified(self.function_name(function), alias, attribute)
        return None


def _of_qualified(name: str, qualifier: str, attribute: str) -> str | None:
    if attribute in ("", "AliasArn", "FunctionArn"):
        return conf.function_arn(name, qualifier)
    return qualifier if attribute == "Version" else None


def references(node: Any) -> set[str]:
    """The logical ids that a value refers to, at any depth."""
    if isinstance(node, list):
        return set().union(*map(references, node))
    if not isinstance(node, dict):
        return set()
    match node:
        case {"Ref": str(name)} | {"Fn::GetAtt": str(name) | [str(name), *_]}:
            names = [name]
        case {"Fn::Sub": str(pattern) | [str(pattern), *_]}:
            names = cloudformation.PLACEHOLDER.findall(pattern)
        case _:
            names = []
    return {name.strip().partition(".")[0] for name in names} | references(list(node.values()))
