from importlib import import_module
from pkgutil import iter_modules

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

# Django knows a model once its module has been imported.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
