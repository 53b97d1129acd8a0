"""The values by which an execution can be found: those of the fields that its function declares in `search`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from executions import limits
from executions.engine.state import build
from executions.formats import payloads
from executions.models import Execution, FunctionVersion, SearchField


def search_text(value: Any) -> str:
    """How a search field's value is stored and looked up: 42 and "42" are the same."""
    text = value.strip() if isinstance(value, str) else payloads.dump(value, canonical=True)
    return text[: limits.SEARCH_VALUE_CHARS]


def rows_for(version: FunctionVersion, event: Any, execution: Execution) -> list[SearchField]:
    pairs = {(field, search_text(value)) for field in version.search for value in _values_of(field, event)}
    if execution.parent_id:
        pairs.update(SearchField.objects.filter(execution_id=execution.parent_id).values_list("field", "value"))
    return [
        build(SearchField, {"execution_id": execution.id, "field": field, "value": value}) for field, value in pairs
    ]


def _values_of(expression: str, event: Any) -> Iterator[Any]:
    with suppress(JMESPathError, TypeError):
        found = jmespath.search(expression, event)
        values = found[: limits.SEARCH_VALUES_PER_FIELD] if isinstance(found, list) else [found]
        yield from (value for value in values if value is not None and not isinstance(value, dict | list))
