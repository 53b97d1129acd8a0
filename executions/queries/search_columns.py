"""The values of search fields, as columns of the executions list and of its export."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from executions.models import Execution, SearchField


def values(executions: Iterable[Execution], fields: Sequence[str]) -> dict[UUID, dict[str, list[str]]]:
    """For each execution, each field's values. A field that is a list in the input has several."""
    found: dict[UUID, dict[str, list[str]]] = {row.id: {field: [] for field in fields} for row in executions}
    if fields:
        # By execution alone, so that the planner can't choose the index on the field, which may span millions of rows.
        stored = SearchField.objects.filter(execution_id__in=found).values_list("execution_id", "field", "value")
        for execution_id, field, value in sorted(stored):
            if field in fields:
                found[execution_id][field].append(value)
    return found
