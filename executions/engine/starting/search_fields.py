"""The values by which an execution can be found: those of the fields that its function declares in `search`."""

from contextlib import suppress
from typing import Any

import jmespath
from django.db.models import QuerySet
from jmespath.exceptions import JMESPathError

from executions import limits
from executions.database.rows import build
from executions.formats import payloads, search_values
from executions.models import Execution, FunctionVersion, SearchField


def search_text(value: Any) -> str:
    """How a search field's value is stored and looked up: 42 and "42" are the same."""
    text = value.strip() if isinstance(value, str) else payloads.dump(value, canonical=True)
    return text[: limits.SEARCH_VALUE_CHARS]


def rows_for(version: FunctionVersion, event: Any, execution: Execution) -> list[SearchField]:
    pairs = {(field, value) for field in version.search for value in values_in(event, field)}
    if execution.parent_id:
        pairs.update(SearchField.objects.filter(execution_id=execution.parent_id).values_list("field", "value"))
    return [_row(execution, field, value) for field, value in pairs]


def _row(execution: Execution, field: str, value: str) -> SearchField:
    folded_digest = search_values.folded_digest(field, value)
    return build(
        SearchField, {"execution_id": execution.id, "field": field, "value": value, "folded_digest": folded_digest}
    )


def values_in(event: Any, field: str) -> set[str]:
    with suppress(JMESPathError, TypeError):
        found = jmespath.search(field, event)
        values = found[: limits.SEARCH_VALUES_PER_FIELD] if isinstance(found, list) else [found]
        return {search_text(value) for value in values if value is not None and not isinstance(value, dict | list)}
    return set()


def spellings(field: str, value: str) -> tuple[list[str], list[str]]:
    """The stored values that are the same as this one, and those that differ from it only in case."""
    folded, wanted = search_values.folded(value), search_values.comparable(value)
    stored = set(_distinct(SearchField.objects.filter(folded_digest=search_values.digest(field, folded))))
    # A value that is already folded has no digest.
    stored.update(text for text in {value, folded} if SearchField.objects.filter(field=field, value=text).exists())
    same = {text for text in stored if search_values.comparable(text) == wanted}
    return sorted(same), sorted(stored - same)


def _distinct(rows: "QuerySet[SearchField]") -> list[str]:
    """One step in the index for each value. DISTINCT would read an entry for each execution that has it."""
    values, found = rows.order_by("value").values_list("value", flat=True), list[str]()
    while following := list((values.filter(value__gt=found[-1]) if found else values)[:1]):
        found += following
    return found
