"""The values by which an execution can be found: those of the fields that its function declares in `search`."""

from contextlib import suppress
from functools import lru_cache
from typing import Any
from uuid import UUID

import jmespath
from jmespath.exceptions import JMESPathError

from executions import limits
from executions.database import sql
from executions.database.rows import build
from executions.formats import payloads, search_values
from executions.models import Execution, FunctionVersion, SearchField, encryption
from executions.models.fields import Stored, if_encrypted

# Most parents have none, and the ORM would cost a loop of invokes more than the query.
_HAS_FIELDS = f"SELECT 1 FROM {SearchField._meta.db_table} WHERE execution_id = %s LIMIT 1"


def search_text(value: Any) -> str:
    """How a search field's value is stored and looked up: 42 and "42" are the same."""
    text = value.strip() if isinstance(value, str) else payloads.dump(value, canonical=True)
    return text[: limits.SEARCH_VALUE_CHARS]


def rows_for(version: FunctionVersion, event: Any, execution: Execution) -> list[SearchField]:
    pairs = {(field, value) for field in version.search for value in values_in(event, field)}
    if execution.parent_id and _has_fields(execution.parent_id):
        pairs.update(SearchField.objects.filter(execution_id=execution.parent_id).values_list("field", "value"))
    return [row(execution, field, value) for field, value in pairs]


@lru_cache(maxsize=1024)
def _has_fields(execution_id: UUID) -> bool:
    """They are written only at the start, and a loop of invokes asks for every child."""
    return bool(sql.run(_HAS_FIELDS, [execution_id]))


def row(execution: Execution, field: str, value: str) -> SearchField:
    values = {
        "execution_id": execution.id,
        "field": field,
        "value": value,
        "encrypted_value": if_encrypted(value),
        "folded_digest": search_values.folded_digest(field, value),
    }
    return build(SearchField, values)


def values_in(event: Any, field: str) -> set[str]:
    with suppress(JMESPathError, TypeError):
        found = jmespath.search(field, event)
        values = found[: limits.SEARCH_VALUES_PER_FIELD] if isinstance(found, list) else [found]
        return {search_text(value) for value in values if value is not None and not isinstance(value, dict | list)}
    return set()


def spellings(field: str, value: str) -> tuple[list[str], list[str]]:
    """The stored values that are the same as this one, and those that differ from it only in case."""
    folded, wanted = search_values.folded(value), search_values.comparable(value)
    stored = {text for form in encryption.forms(search_values.digest(field, folded)) for text in _folding_to(form)}
    # A value that is already folded has no digest.
    stored.update(text for text in {value, folded} if SearchField.objects.filter(field=field, value=text).exists())
    same = {text for text in stored if search_values.comparable(text) == wanted}
    return sorted(same), sorted(stored - same)


def _folding_to(stored_digest: str) -> list[str]:
    """One step in the index for each value. DISTINCT would read an entry for each execution that has it."""
    rows = SearchField.objects.alias(digest=Stored("folded_digest")).filter(digest=stored_digest)
    values = rows.annotate(stored=Stored("value")).order_by("stored").values_list("stored", "value")
    found = list[tuple[str, str]]()
    while following := list((values.filter(stored__gt=found[-1][0]) if found else values)[:1]):
        found += following
    return [value for _, value in found]
