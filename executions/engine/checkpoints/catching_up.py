"""Finding the operations that others have changed under an invocation, without reading all that it has recorded."""

import json

from executions.database import sql
from executions.engine import store
from executions.engine.state import State
from executions.models import Execution, Operation

# Looking an operation up costs about as much as passing over this many.
_LOOKUP_COST = 4
_AMONG_SQLITE = "t.id IN (SELECT value FROM json_each(%s))"
# Bounded above, so that a read without the lock gives the operations as of the execution's row.
_CHANGED = "t.revision > %s AND t.revision <= %s"
# Each is looked up in the order of the primary key. Given a list of ids, PostgreSQL expects an execution to have few
# operations, and may read them all.
_AMONG_POSTGRES = f"""SELECT {sql.columns(Operation, "t")} FROM json_array_elements_text(%s::json) wanted, LATERAL (
    SELECT * FROM {Operation._meta.db_table} WHERE execution_id = %s AND id >= wanted ORDER BY id LIMIT 1) t
    WHERE t.id = wanted AND {_CHANGED} ORDER BY t.sequence"""


def changed_operations(state: State, execution: Execution) -> list[Operation]:
    """Those written between the state's revision and this later row's."""
    known = state.execution
    revisions = (known.revision, execution.revision)
    open_count = sum(map(len, state.open_children.values()))
    # While an execution simply runs, others only complete what is open. A retry or a cancel can change anything.
    runs_on = not execution.outlived and not execution.undoing and execution.checkpoints == known.checkpoints
    if not runs_on or open_count * _LOOKUP_COST > execution.operation_count:
        return store.operations(execution, _CHANGED, *revisions)
    ids = json.dumps([operation_id for siblings in state.open_children.values() for operation_id in siblings])
    if sql.is_postgres():
        return sql.read(Operation, sql.run(_AMONG_POSTGRES, [ids, execution.id, *revisions]))
    return store.operations(execution, f"{_AMONG_SQLITE} AND {_CHANGED}", ids, *revisions)
