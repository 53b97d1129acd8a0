"""The branches that a map or parallel goes on without, as it does with `min_successful`.

One of them may have taken a signal, which would be lost with the branch's result. The engine puts it back in the
mailbox, but only the handler's side knows which branches the result counts.
"""

from typing import Any

from aws_durable_execution_sdk_python.concurrency.models import BatchItemStatus, BatchResult
from aws_durable_execution_sdk_python.identifier import OperationIdNamespace

from executions.engine import paths
from executions.engine.signaling import mailbox
from executions.engine.state import State


def losers(batch_id: str, batch_path: str, result: Any) -> dict[str, str]:
    """The paths, by id, of the branches that began and that this result reports as unfinished."""
    items = result.all if isinstance(result, BatchResult) else []
    return dict(_branch(batch_id, batch_path, item.index) for item in items if item.status is BatchItemStatus.STARTED)


def ends_with_a_signal(state: State, batch_id: str, batch_path: str, index: int) -> bool:
    last = state.last_in_branch.get(_branch(batch_id, batch_path, index)[1])
    return last is not None and mailbox.holds_a_signal(last)


def _branch(batch_id: str, batch_path: str, index: int) -> tuple[str, str]:
    branch_id = OperationIdNamespace(batch_id).create_id_for_step(index)
    return branch_id, f"{batch_path}/{paths.branch_segment(branch_id)}"
