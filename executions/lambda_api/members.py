"""Reading a request's members from its path, query, headers and body, and checking them against the service model."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from botocore.model import Shape
from botocore.utils import parse_timestamp
from django.http import HttpRequest

from executions.auth.principal import Principal
from executions.errors import Invalid, InvalidPayload
from executions.formats import payloads
from executions.lambda_api.routes import Route

# Other members are checked where they are used, more clearly or more leniently than by the model's pattern.
_PATTERNED = ("Id", "ParentId", "ClientToken", "DurableExecutionName")
_KINDS = {"structure": "an object", "list": "a list", "integer": "a whole number", "boolean": "true or false"}
_TYPES: dict[str, Any] = {"structure": dict, "list": list, "integer": int, "boolean": bool, "string": str}
_UNITS = {"string": "characters long", "list": "items long"}


@dataclass(frozen=True)
class Call:
    who: Principal
    request: HttpRequest
    members: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.members[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.members.get(name, default)


def read(request: HttpRequest, route: Route, body: bytes) -> dict[str, Any]:
    """By the model's names. Timestamps become datetimes, and what is absent or null is left out."""
    shape = route.operation.input_shape
    whole_body = shape.serialization.get("payload")
    sent: dict[str, Any]
    if whole_body and shape.members[whole_body].type_name == "blob":
        sent = {whole_body: body}
    else:
        document = _document(body, from_handler=route.operation.name == "CheckpointDurableExecution")
        sent = {whole_body: document or None} if whole_body else document
    for name, member in shape.members.items():
        if "location" in member.serialization:
            texts = _texts(request, route, member)
            if member.type_name == "list":
                sent[name] = [_typed(text, member.member, name) for text in texts] or None
            else:
                sent[name] = _typed(texts[-1], member, name) if texts else None
    return _structure(sent, shape, "")


def _document(body: bytes, *, from_handler: bool) -> dict[str, Any]:
    text = payloads.decode(body, "The body").strip() or "{}"
    payloads.check_value_count(text)
    try:
        # A step's error may hold a lone surrogate, and refusing its checkpoint would lose it.
        document = json.loads(text) if from_handler else payloads.parse(text, "The body")
    except (ValueError, RecursionError) as error:
        raise InvalidPayload(f"The body is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InvalidPayload("The body must be a JSON object.")
    return document


def _texts(request: HttpRequest, route: Route, member: Shape) -> list[str]:
    location, name = member.serialization["location"], member.serialization["name"]
    if location == "querystring":
        return [text for text in request.GET.getlist(name) if text]
    text = route.labels.get(name) if location == "uri" else request.headers.get(name)
    return [text] if text else []


def _typed(text: str, shape: Shape, name: str) -> Any:
    if "\x00" in text:
        raise Invalid(f"{name} holds a NUL byte.")
    if shape.type_name == "integer" and re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text) if shape.type_name == "boolean" else text


def _structure(sent: dict[str, Any], shape: Shape, where: str) -> dict[str, Any]:
    for name in shape.required_members:
        if sent.get(name) in (None, ""):
            raise Invalid(f"{where}{name} is required.")
    given = {name: sent[name] for name in shape.members if sent.get(name) is not None}
    return {name: _checked(value, shape.members[name], where + name) for name, value in given.items()}


def _checked(value: Any, shape: Shape, name: str) -> Any:
    kind, rules = shape.type_name, shape.metadata
    if kind == "timestamp":
        return _timestamp(value, name)
    if kind not in _TYPES:
        return value
    if _TYPES[kind] is not value.__class__:
        raise Invalid(f"{name} must be {_KINDS.get(kind, 'a string')}.")
    if kind == "structure":
        return _structure(value, shape, f"{name}.")
    if "enum" in rules and value not in rules["enum"]:
        raise Invalid(f"{name} must be one of {', '.join(rules['enum'])}, not {value[:60]!r}.")
    size, unit = (value, "") if kind in ("integer", "boolean") else (len(value), f" {_UNITS[kind]}")
    if size > rules.get("max", size):
        raise Invalid(f"{name} is {size:,}{unit}; the limit is {rules['max']:,}.")
    if kind != "string" and size < rules.get("min", size):
        raise Invalid(f"{name} is {size:,}{unit}; the least is {rules['min']:,}.")
    if value and name.rpartition(".")[2] in _PATTERNED and not re.fullmatch(rules["pattern"], value):
        raise Invalid(f"{name} must match {rules['pattern']}, which {value!r} does not.")
    if kind == "list":
        return [_checked(item, shape.member, f"{name}[{index}]") for index, item in enumerate(value)]
    return value


def _timestamp(value: Any, name: str) -> datetime:
    try:
        if type(value) not in (str, int, Decimal):
            raise ValueError
        moment = parse_timestamp(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, RuntimeError, ArithmeticError):
        raise Invalid(f"{name} must be a time, in ISO 8601 or as seconds since 1970.") from None
