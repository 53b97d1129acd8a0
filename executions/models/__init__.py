from executions.models import job, purge, request_receipt, schedule, sign_in, tally, webhook  # noqa: F401  (registers their models)
from executions.models.audit import AuditEntry
from executions.models.callback import Callback, CallbackStatus
from executions.models.event import Event, LogLine
from executions.models.execution import ENDED, RETRYABLE, Execution, SearchField, Status, WaitingFor
from executions.models.function import LATEST, Function, FunctionVersion
from executions.models.idempotency_key import IdempotencyKey
from executions.models.installation import Installation, Process
from executions.models.member import ApiKey, Member, Role
from executions.models.operation import Operation, OperationStatus, OperationType

__all__ = [
    "ENDED",
    "LATEST",
    "RETRYABLE",
    "ApiKey",
    "AuditEntry",
    "Callback",
    "CallbackStatus",
    "Event",
    "Execution",
    "Function",
    "FunctionVersion",
    "IdempotencyKey",
    "Installation",
    "LogLine",
    "Member",
    "Operation",
    "OperationStatus",
    "OperationType",
    "Process",
    "Role",
    "SearchField",
    "Status",
    "WaitingFor",
]
