"""CheckpointDurableExecution and GetDurableExecutionState: the two calls that a remote handler's SDK makes."""

import time
from typing import Any

from django.db import connection

from executions.auth.principal import Permission
from executions.database import clock
from executions.engine.checkpoints import client_tokens, remote_checkpoint, wire
from executions.engine.checkpoints.updates import Update
from executions.lambda_api import names, reads
from executions.lambda_api.members import Call
from executions.models import Execution
from executions.queries import replay_state

_LONGEST_HOLD_SECONDS = 10


def checkpoint(call: Call) -> dict[str, Any]:
    updates = [_update(sent) for sent in call.get("Updates", ())]
    execution, digest = _execution(call), client_tokens.digest(call.members)
    token, changed = remote_checkpoint.apply(execution, call["CheckpointToken"], updates, digest)
    if token and updates:
        _hold_while_pausing(execution)
    return {"CheckpointToken": token, "NewExecutionState": {"Operations": [wire.operation(row) for row in changed]}}


def _execution(call: Call) -> Execution:
    execution = names.execution(call)
    call.who.require(Permission.OPERATE, execution.function)
    call.who.require_data()
    return execution


def _hold_while_pausing(execution: Execution) -> None:
    """A pause needs a moment when no step is running, and a concurrent map has none of its own accord.

    An SDK sends one checkpoint at a time. While it waits for this answer the running steps finish and none begins, so
    its next one reports them all. Each hold is as long as the pause has taken so far, to outlast slower steps.
    """
    if execution.paused_at:
        pausing_for = (clock.now() - execution.paused_at).total_seconds()
        connection.close()  # back to the pool
        time.sleep(min(max(pausing_for, 0), _LONGEST_HOLD_SECONDS))


def _update(sent: dict[str, Any]) -> Update:
    callback, invoke = sent.get("CallbackOptions", {}), sent.get("ChainedInvokeOptions", {})
    seconds = {
        "STEP": sent.get("StepOptions", {}).get("NextAttemptDelaySeconds"),
        "WAIT": sent.get("WaitOptions", {}).get("WaitSeconds"),
        "CALLBACK": callback.get("TimeoutSeconds"),
    }
    return Update(
        id=sent["Id"],
        type=sent["Type"],
        action=sent["Action"],
        parent_id=sent.get("ParentId", ""),
        name=sent.get("Name", ""),
        sub_type=sent.get("SubType", ""),
        payload=sent.get("Payload"),
        error=sent.get("Error"),
        seconds=seconds.get(sent["Type"]) or 0,
        heartbeat_seconds=callback.get("HeartbeatTimeoutSeconds", 0),
        replay_children=sent.get("ContextOptions", {}).get("ReplayChildren", False),
        function=invoke.get("FunctionName", ""),
        tenant_id=invoke.get("TenantId"),
    )


def state(call: Call) -> dict[str, Any]:
    execution = _execution(call)
    remote_checkpoint.require_current(execution, call["CheckpointToken"])
    operations, marker = replay_state.page(execution, call.get("Marker"), reads.page_size(call))
    return {"Operations": operations, "NextMarker": marker}
