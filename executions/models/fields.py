"""Columns that hold whatever a handler produces, the same way on both databases."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django.core.exceptions import FieldError
from django.db import models
from django.db.models import F, lookups
from django.db.models.expressions import Col

from executions.models import encryption
from executions.models.encryption import ENCRYPTED

# PostgreSQL stores no NUL and UTF-8 has no lone surrogates. Each is stored as U+FFFF, a noncharacter, and four
# hex digits; so is U+FFFF itself.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")
HASHED = "\uffff#"  # so nobody's own text is stored with this beginning
LEFT_READABLE = " "  # before JSON that needs no encrypting, to tell it from JSON that is yet to be converted
_compact_json = json.JSONEncoder(separators=(",", ":")).encode

if TYPE_CHECKING:
    _TextField = models.TextField[Any, Any]
    _CharField = models.CharField[Any, Any]
else:
    _TextField = models.TextField
    _CharField = models.CharField


def escape(text: str) -> str:
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\uffff" in text else text


class ExactTextField(_TextField):
    """Any Python string, read back exactly."""

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else escape(value)

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return None if value is None else unescape(value)


class JsonTextField(_TextField):
    """A JSON value kept as text: jsonb would refuse \\u0000 and reorder keys."""

    # For django-stubs, which would take these from TextField.
    _pyi_private_set_type: Any
    _pyi_private_get_type: Any

    def to_python(self, value: Any) -> Any:
        return value

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else _compact_json(value)

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)


def _encrypted_lookup(field: _TextField, name: str) -> Any:
    if name not in ("exact", "isnull") and encryption.keys():
        raise FieldError(f"{field} is encrypted, so the database cannot apply {name} to it.")
    return models.TextField.get_lookup(field, name)


class EncryptedTextField(ExactTextField):
    """Encrypted if there are encryption keys. So SQL may compare it only with NULL and with the empty string."""

    def get_prep_value(self, value: Any) -> str | None:
        if not value:
            return value
        return encryption.encrypt(value) if encryption.keys() else escape(value)

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        if not value:
            return value
        return encryption.decrypt(value) if value.startswith(ENCRYPTED) else unescape(value)

    def get_lookup(self, lookup_name: str) -> Any:
        return _encrypted_lookup(self, lookup_name)


class EncryptedJsonField(JsonTextField):
    """Encrypted if there are encryption keys. So SQL may compare it only with NULL."""

    _pyi_private_set_type: Any
    _pyi_private_get_type: Any

    def __init__(self, *arguments: Any, readable: Iterable[str] = (), **options: Any) -> None:
        """An object that has only `readable` members holds nobody's data, and is not worth the time to encrypt."""
        super().__init__(*arguments, **options)
        self.readable = frozenset(readable)

    def get_prep_value(self, value: Any) -> str | None:
        if value is None:
            return None
        if not encryption.keys():
            return _compact_json(value)
        if self.readable and self.readable.issuperset(value):
            return LEFT_READABLE + _compact_json(value)
        return encryption.encrypt(_compact_json(value))

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        if value is None:
            return None
        return json.loads(encryption.decrypt(value) if value.startswith(ENCRYPTED) else value)

    def get_lookup(self, lookup_name: str) -> Any:
        return _encrypted_lookup(self, lookup_name)


class _InAnyForm(lookups.In):
    """`exact` and `in` for a column that holds keyed hashes in its newer rows."""

    def get_prep_lookup(self) -> Any:
        if self.rhs is None or hasattr(self.rhs, "resolve_expression"):
            return self.rhs and super().get_prep_lookup()
        wanted = [self.rhs] if isinstance(self.rhs, str) else self.rhs
        return [form for value in wanted if value is not None for form in self.lhs.output_field.forms(value)]


class DigestField(_CharField):
    """A hex digest of someone's data. With encryption keys its keyed hash is stored, and a lookup finds either."""

    def get_prep_value(self, value: Any) -> str | None:
        return value and encryption.keyed(value)

    def forms(self, value: str) -> list[str]:
        return encryption.forms(value)

    def get_lookup(self, lookup_name: str) -> Any:
        return _InAnyForm if lookup_name in ("exact", "in") and encryption.keys() else super().get_lookup(lookup_name)


class HashedTextField(ExactTextField):
    """Someone's text by which rows are looked up.

    With encryption keys the column holds a keyed hash, and the text is read from the column `encrypted_<name>`.
    Whoever makes a row fills that one with `if_encrypted(text)`.
    """

    def get_prep_value(self, value: Any) -> str | None:
        if value is None or not encryption.keys():
            return super().get_prep_value(value)
        return HASHED + encryption.keyed(hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:32])

    def forms(self, value: str) -> list[str | None]:
        return [escape(value), self.get_prep_value(value)]

    def get_lookup(self, lookup_name: str) -> Any:
        return _InAnyForm if lookup_name in ("exact", "in") and encryption.keys() else super().get_lookup(lookup_name)

    def select_format(self, compiler: Any, sql: str, params: Any) -> tuple[str, Any]:
        table, dot, _ = sql.rpartition(".")
        return f'COALESCE({table}{dot}"encrypted_{self.column}", {sql})', params

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return encryption.decrypt(value) if value and value.startswith(ENCRYPTED) else super().from_db_value(value)


def if_encrypted(text: str | None) -> str | None:
    return text if encryption.keys() else None


class _StoredColumn(Col):
    def get_db_converters(self, connection: Any) -> list[Any]:
        return []


class Stored(F):
    """A column's text just as its row has it: not decrypted, not hashed for a lookup, and not read from elsewhere."""

    def resolve_expression(self, *arguments: Any, **options: Any) -> Any:
        column: Any = super().resolve_expression(*arguments, **options)
        return _StoredColumn(column.alias, column.target, models.TextField())
