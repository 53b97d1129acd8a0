"""CheckpointDurableExecution and GetDurableExecutionState: the two calls that a remote handler's SDK makes."""

from typing import Any

from executions.access import checkpoints, receipts
from executions.engine import wire
from executions.engine.updates import Update
from executions.lambda_api import names, reads
from executions.lambda_api.members import Call
from executions.queries import replay_state


def checkpoint(call: Call) -> dict[str, Any]:
    updates = [_update(sent) for sent in call.get("Updates", ())]
    token, news = checkpoints.checkpoint(
        call.who, names.execution(call), call["CheckpointToken"], updates, receipts.digest(call.members)
    )
    return {"CheckpointToken": token, "NewExecutionState": {"Operations": [wire.operation(row) for row in news]}}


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
    execution = names.execution(call)
    checkpoints.require_current(call.who, execution, call["CheckpointToken"])
    operations, marker = replay_state.page(execution, call.get("Marker"), reads.page_size(call))
    return {"Operations": operations, "NextMarker": marker}
