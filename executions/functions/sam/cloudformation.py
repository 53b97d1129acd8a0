"""Reading a CloudFormation template and evaluating its intrinsic functions, with no AWS account to ask."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
from cfn_tools.yaml_loader import multi_constructor

from executions import conf
from executions.functions.registry import FunctionError

_KEPT_TYPES = tuple(f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "merge"))
_INTRINSIC = re.compile(r"Ref|Condition|Fn::.+")
PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")
_DYNAMIC_REFERENCE = re.compile(r"\{\{\s*resolve:.*?\}\}", re.DOTALL)


class _Loader(yaml.SafeLoader):
    """Numbers and dates stay as they are written: a variable set to 007 or 1.10 must not become 7 or 1.1."""

    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TYPES]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_Loader.add_multi_constructor("!", multi_constructor)


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            is_json = path.suffix.lower() == ".json"
            document = json.load(file, parse_int=str, parse_float=str) if is_json else yaml.load(file, _Loader)
    except OSError as error:
        raise FunctionError(f"{error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        raise FunctionError(f"character {error.position} is not text. Save the file as UTF-8.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FunctionError(f"it is not valid YAML or JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("Resources"), dict):
        raise FunctionError("it has no Resources section.")
    return document


def mapping(value: Any, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise FunctionError(f"{what} must be a mapping, not {value!r}.")
    return value or {}


def text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise FunctionError(f"expected one value, not {json.dumps(value, default=str)[:200]}.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_intrinsic(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and bool(_INTRINSIC.fullmatch(str(*value)))


class Unknown(FunctionError):
    """A value that only a deployment to AWS would have."""

    def __init__(self, name: str, why: str, stand_in: str = "") -> None:
        super().__init__(f"{name} {why}.")
        self.stand_in = stand_in or name


class Evaluator:
    def __init__(
        self, document: dict[str, Any], parameters: Mapping[str, str], resource: Callable[[str, str], str | None]
    ) -> None:
        """`resource(logical id, attribute)` answers Ref, with an empty attribute, and GetAtt."""
        self._document, self._given, self._resource = document, parameters, resource
        self._pseudo = {
            "AWS::AccountId": conf.account(),
            "AWS::Region": conf.region(),
            "AWS::Partition": "aws",
            "AWS::URLSuffix": "amazonaws.com",
            "AWS::StackName": parameters.get("AWS::StackName", "local"),
            "AWS::NoValue": None,
        }

    def value(self, node: Any) -> Any:
        """One level: the members of a mapping or list that it returns are not evaluated yet."""
        if not is_intrinsic(node):
            return node
        (name,) = node
        try:
            return self._call(name, node[name])
        except RecursionError:
            raise FunctionError(f"{name} refers to itself.") from None

    def text(self, node: Any) -> str:
        value = self.value(node)
        written = "" if value is None else text(value)
        if reference := _DYNAMIC_REFERENCE.search(written):
            raise Unknown(reference[0], "is looked up by AWS when it deploys", stand_in="unresolved")
        return written

    def holds(self, condition: str) -> bool:
        conditions = mapping(self._document.get("Conditions"), "Conditions")
        if condition not in conditions:
            raise FunctionError(f"there is no condition {condition!r}.")
        return self._true(conditions[condition])

    def _true(self, node: Any) -> bool:
        return self.text(node) == "true"

    def _call(self, name: str, argument: Any) -> Any:
        match name, argument:
            case (("Ref" | "Fn::GetAtt"), str()):
                return self._named(argument.strip())
            case "Fn::GetAtt", [str(), *_]:
                return self._named(".".join(map(self.text, argument)))
            case "Fn::Sub", str():
                return self._substitute(argument, {})
            case "Fn::Sub", [str(pattern), dict(variables)]:
                return self._substitute(pattern, variables)
            case "Fn::Join", [separator, parts]:
                return self.text(separator).join(self.text(part) for part in self._list(parts))
            case "Fn::Split", [separator, whole] if self.text(separator):
                return self.text(whole).split(self.text(separator))
            case "Fn::Select", [index, options] if self.text(index) in map(str, range(len(self._list(options)))):
                return self.value(self._list(options)[int(self.text(index))])
            case "Fn::FindInMap", [table, row, column, *default]:
                return self._find([self.text(key) for key in (table, row, column)], *default[:1])
            case "Fn::Base64", _:
                return base64.b64encode(self.text(argument).encode()).decode()
            case "Fn::Length", _:
                return str(len(self._list(argument)))
            case "Fn::If", [str(condition), then, otherwise]:
                return self.value(then if self.holds(condition) else otherwise)
            case "Condition", str():
                return self.holds(argument)
            case "Fn::Equals", [left, right]:
                return self.text(left) == self.text(right)
            case "Fn::Not", [condition]:
                return not self._true(condition)
            case (("Fn::And" | "Fn::Or"), list()):
                return (all if name == "Fn::And" else any)(map(self._true, argument))
        raise Unknown(name, "cannot be evaluated here with these arguments")

    def _list(self, node: Any) -> list[Any]:
        if not isinstance(value := self.value(node), list):
            raise FunctionError(f"expected a list, not {value!r}.")
        return [item for item in value if item != {"Ref": "AWS::NoValue"}]

    def _find(self, keys: list[str], fallback: Any = None) -> Any:
        found = self._document.get("Mappings")
        for key in keys:
            # YAML reads a key such as `true` as a boolean, and the key that is looked up is text.
            found = {text(name): item for name, item in mapping(found, "Mappings").items()}.get(key)
        if found is None and fallback is None:
            raise FunctionError(f"Mappings has no {'.'.join(keys)}.")
        return self.value(mapping(fallback, "The default").get("DefaultValue") if found is None else found)

    def _substitute(self, pattern: str, variables: dict[str, Any]) -> str:
        def fill(match: re.Match[str]) -> str:
            name = match[1].strip()
            return "${" + name[1:] + "}" if name.startswith("!") else self.text(variables.get(name, {"Ref": name}))

        return PLACEHOLDER.sub(fill, pattern)

    def _named(self, name: str) -> Any:
        if name in self._pseudo:
            return self._pseudo[name]
        parameters = mapping(self._document.get("Parameters"), "Parameters")
        if name in parameters:
            return self._parameter(name, mapping(parameters[name], f"Parameter {name}"))
        logical_id, _, attribute = name.partition(".")
        if (found := self._resource(logical_id, attribute)) is None:
            raise Unknown(name, "is not a function or parameter of this template")
        return found

    def _parameter(self, name: str, declared: dict[str, Any]) -> Any:
        kind = str(declared.get("Type"))
        # The default of a parameter that is read from SSM is its path there, not its value.
        value = self._given.get(
            name, None if kind.startswith("AWS::SSM::Parameter::Value") else declared.get("Default")
        )
        if value is None:
            raise Unknown(name, f"has no value: pass --parameter {name}=VALUE")
        if "List" in kind:
            return [part.strip() for part in text(value).split(",")]
        allowed = [text(option) for option in self._list(declared.get("AllowedValues") or [])]
        if name in self._given and allowed and value not in allowed:
            raise FunctionError(f"--parameter {name} must be one of {', '.join(allowed)}.")
        return text(value)
