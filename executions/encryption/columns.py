"""Which columns hold people's data, and what each should hold under the first encryption key."""

from typing import Any

from django.apps import apps
from django.db.models import Model

from executions.models import encryption
from executions.models.fields import (
    HASHED,
    LEFT_READABLE,
    DigestField,
    EncryptedJsonField,
    EncryptedTextField,
    HashedTextField,
)

ENCRYPTED_FIELDS = (EncryptedTextField, EncryptedJsonField)


def tables() -> list[type[Model]]:
    return [model for model in apps.get_app_config("executions").get_models() if protected(model)]


def protected(model: type[Model]) -> list[Any]:
    kinds = (*ENCRYPTED_FIELDS, DigestField, HashedTextField)
    return [field for field in model._meta.concrete_fields if isinstance(field, kinds)]


def unconverted(field: Any) -> str:
    """As an SQL condition."""
    column = f'"{field.column}"'
    if isinstance(field, DigestField):
        return f"({column} <> '' AND SUBSTR({column}, LENGTH({column})) <> '{encryption.KEYED}')"
    if isinstance(field, HashedTextField):
        return f"SUBSTR({column}, 1, {len(HASHED)}) <> '{HASHED}'"
    column = holding_data(field, column)
    return f"({column} <> '' AND SUBSTR({column}, 1, {len(first_prefix())}) <> '{first_prefix()}')"


def holding_data(field: Any, column: str) -> str:
    """SQL for the column's text, or for NULL if that was left readable on purpose."""
    if isinstance(field, EncryptedJsonField) and field.readable:
        return f"CASE WHEN SUBSTR({column}, 1, 1) <> '{LEFT_READABLE}' THEN {column} END"
    return column


def converted(field: Any, stored: str) -> dict[str, Any]:
    """The columns to write in place of this stored text."""
    if isinstance(field, DigestField):
        return {field.column: encryption.keyed(stored)}
    value = field.from_db_value(stored)
    written = {field.column: field.get_prep_value(value)}
    if isinstance(field, HashedTextField):
        written[f"encrypted_{field.column}"] = value and encryption.encrypt(value)
    return written


def first_prefix() -> str:
    """How every value that this process encrypts begins."""
    return encryption.ENCRYPTED + encryption.first_id()
