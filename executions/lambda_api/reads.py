"""GetDurableExecution and ListDurableExecutionsByFunction."""

from datetime import datetime, timedelta
from typing import Any

from executions import limits
from executions.auth import lookup
from executions.engine import store
from executions.lambda_api import names
from executions.lambda_api.members import Call
from executions.models import Execution, Status
from executions.models.execution import ExecutionQuerySet
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import paging


def includes_data(call: Call) -> bool:
    return call.get("IncludeExecutionData", True) and call.who.sees_data


def page_size(call: Call) -> int:
    return call.get("MaxItems") or paging.DEFAULT_SIZE


def _summary(execution: Execution) -> dict[str, Any]:
    return {
        "DurableExecutionArn": execution.arn,
        "DurableExecutionName": execution.name,
        "FunctionArn": execution.function_arn,
        "Status": execution.status,
        "StartTimestamp": execution.started_at,
        "EndTimestamp": execution.ended_at,
    }


def get(call: Call) -> dict[str, Any]:
    execution, with_data = names.execution(call), includes_data(call)
    started = store.first_event(execution)
    trace_id = (started.details or {}).get("trace_id")
    reply = _summary(execution) | {
        "Version": execution.version,
        "ExecutionDataIncluded": with_data,
        "InputPayload": started.payload if with_data else None,
        "TraceHeader": trace_id and {"XAmznTraceId": trace_id},
        "DurableConfig": {
            "ExecutionTimeout": execution.execution_timeout,
            "RetentionPeriodInDays": execution.retention_days,
        },
    }
    if not execution.ended:
        furthest = execution.started_at + timedelta(seconds=limits.YEAR_SECONDS)
        reply["ExpectedExecutionTimeoutTimestamp"] = furthest if execution.deadline_paused else execution.deadline
    elif with_data:
        last = store.outcome(execution)
        error = HiddenInvokes(call.who, execution).concealed(last.error)
        reply |= {"Result": last.payload} if execution.status == Status.SUCCEEDED else {"Error": error}
    if execution.paused_at:
        reply["PauseDetails"] = {
            "PauseRequestTimestamp": execution.paused_at,
            "ExecutionTimeoutPaused": execution.deadline_paused,
            "Reason": (with_data and execution.pause_reason) or None,
        }
    return reply


def matching(call: Call, statuses: list[str] | None, before: datetime | None) -> ExecutionQuerySet:
    """The durable executions of the function and version that the call names."""
    found = lookup.executions(call.who).filter(function=names.function(call)[0], durable=True)
    if versions := names.versions_meant(call):
        found = found.filter(version__in=versions)
    if statuses:
        found = found.filter(status__in=statuses)
    return found.filter(id__lt=Execution.first_id_at(before)) if before else found


def by_function(call: Call) -> dict[str, Any]:
    found = matching(call, call.get("Statuses"), call.get("StartedBefore"))
    if name := call.get("DurableExecutionName"):
        found = found.filter(name=name)
    if after := call.get("StartedAfter"):
        found = found.filter(id__gte=Execution.first_id_at(after), started_at__gt=after)
    page = paging.page(found, "id" if call.get("ReverseOrder") else "-id", call.get("Marker"), page_size(call))
    return {"DurableExecutions": [_summary(execution) for execution in page.items], "NextMarker": page.next}
