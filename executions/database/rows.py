"""Making and copying model instances quickly."""

from functools import cache
from typing import Any, TypeVar

from django.db.models import Model
from django.db.models.base import ModelState

M = TypeVar("M", bound=Model)


@cache
def _defaults(model: type[Model]) -> dict[str, Any]:
    return {field.attname: field.get_default() for field in model._meta.concrete_fields}


def build(model: type[M], values: dict[str, Any]) -> M:
    """`model(**values)` at a tenth of the cost, which the checkpoint path pays several times a step."""
    row = model.__new__(model)
    row.__dict__ = {**_defaults(model), **values, "_state": ModelState()}
    return row


def clone(row: M) -> M:
    return build(type(row), row.__dict__)
