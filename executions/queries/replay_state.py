"""The operations that a remote handler replays, a page at a time."""

from typing import Any

from executions.database import sql
from executions.engine import store
from executions.engine.checkpoints import wire
from executions.models import Execution, Operation
from executions.queries import paging

_REPLAYED = f"NOT t.discarded AND ({store.REPLAYED})"
_RESULT: Any = Operation._meta.get_field("result")
_SIZES = f"""SELECT t.sequence, COALESCE(LENGTH({_RESULT.reading("t.")}), 0) + COALESCE(LENGTH(t.error), 0)
    FROM {Operation._meta.db_table} t WHERE t.execution_id = %s AND t.sequence > %s AND {_REPLAYED}
    ORDER BY t.sequence LIMIT %s"""


def page(execution: Execution, marker: str | None, most: int) -> tuple[list[dict[str, Any]], str | None]:
    """In Lambda's shape and in order of their start. The execution's own operation comes first, as number 0."""
    purpose = f"state:{execution.id}"
    after = paging.read_cursor(marker, purpose) if marker else 0
    input = None if marker else store.first_event(execution).payload or ""
    sizes: list[Any] = [] if input is None else [(0, len(input))]
    sizes += sql.run(_SIZES, [execution.id, after, most + 1])
    count = paging.rows_that_fit((size for _, size in sizes), most)
    last, more = max((sequence for sequence, _ in sizes[:count]), default=after), count < len(sizes)
    rows = store.operations(execution, f"t.sequence > %s AND t.sequence <= %s AND {_REPLAYED}", after, last)
    own = [] if input is None else [wire.execution_operation(execution, input)]
    return own + [wire.operation(row) for row in rows], paging.write_cursor(last, purpose) if more else None
