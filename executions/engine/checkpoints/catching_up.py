"""Finding the operations that others have changed under an invocation, without reading all that it has recorded."""

import json

from executions.database import sql
from executions.engine import store
from executions.engine.state import State
from executions.models import Execution, Operation

# Looking an operation up costs about as much as passing over this many.
_LOOKUP_COST = 4
_AMONG_POSTGRES = "t.id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))"
_AMONG_SQLITE = "t.id IN (SELECT value FROM json_each(%s))"
# Bounded above, so that a read without the lock gives the operations as of the execution's row.
_CHANGED = "t.revision > %s AND t.revision <= %s"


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
    among = _AMONG_POSTGRES if sql.is_postgres() else _AMONG_SQLITE
    return store.operations(execution, f"{among} AND {_CHANGED}", ids, *revisions)
