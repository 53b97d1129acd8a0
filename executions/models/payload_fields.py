"""Columns whose payload may be held by an event of the same execution, so that it is stored once.

engine/payload_sharing.py decides when. To the ORM such a column reads as if it held the payload itself.
"""

import re
from typing import Any

from django.db.models import Func
from django.db.models.expressions import Col

from executions.models import encryption
from executions.models.fields import EncryptedTextField, ExactTextField

_IN_RESULT = "\uffff>"  # in what is read, never in what is stored: a signal's data is inside the text that follows
_BEFORE_DATA = re.compile(r'\{"name": "(?:[^"\\]|\\.)*+", "data": ')
_AFTER_DATA = ', "id": '


class _PayloadColumn(Col):
    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        field: Any = self.target
        return field.reading(f"{compiler.quote_name_unless_alias(self.alias)}." if self.alias else ""), []


class PayloadField(EncryptedTextField):
    """It is NULL in a row whose column `<name>_event` has the number of the event that holds the payload."""

    overhead = 100  # the most characters that are stored around the payload's own

    def get_col(self, alias: str, output_field: Any = None) -> Col:
        return _PayloadColumn(alias, self, output_field)

    def reading(self, prefix: str = "") -> str:
        """The SQL that reads it. `prefix` is the table's alias and a dot, or nothing."""
        return f'COALESCE({prefix}"{self.column}", {self._held(prefix)})'

    def _held(self, prefix: str) -> str:
        # The event's columns are renamed, so that those of the outer row need no alias.
        events = "SELECT execution_id AS held_in, number AS held_at, payload AS held FROM executions_event"
        wanted = f'held_in = {prefix}"execution_id" AND held_at = {prefix}"{self.column}_event"'
        return f'CASE WHEN {prefix}"{self.column}_event" > 0 THEN (SELECT held FROM ({events}) h WHERE {wanted}) END'


class SignalDataField(PayloadField):
    """Its event holds the result of the wait that took the signal, which has the name and id around the data."""

    overhead = 10_000

    def _held(self, prefix: str) -> str:
        return f"'{_IN_RESULT}' || {super()._held(prefix)}"

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        if not value or not value.startswith(_IN_RESULT):
            return super().from_db_value(value)
        result = super().from_db_value(value.removeprefix(_IN_RESULT)) or ""
        before = _BEFORE_DATA.match(result)
        assert before
        return result[before.end() : result.rindex(_AFTER_DATA)]


class IfShort(Func):
    """A payload of up to `chars` characters. A longer one, which may be 6 MB, reads as some text longer than that."""

    def __init__(self, column: str, chars: int) -> None:
        super().__init__(column, output_field=ExactTextField())
        self._chars = chars

    def _most_stored(self) -> int:
        # A character is at most 4 bytes, and base64 makes 4 characters of 3 bytes.
        return self._chars * (6 if encryption.keys() else 1) + self._field().overhead

    def _field(self) -> Any:
        return self.get_source_fields()[0]

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **more: Any) -> Any:
        return super().as_sql(compiler, connection, template=f"SUBSTR(%(expressions)s, 1, {self._most_stored()})")

    def get_db_converters(self, connection: Any) -> list[Any]:
        field, most, too_long = self._field(), self._most_stored(), " " * (self._chars + 1)
        return [lambda text, *_: too_long if text and len(text) >= most else field.from_db_value(text)]
