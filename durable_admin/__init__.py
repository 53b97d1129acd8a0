"""What users import. Names load on first use, so importing this package starts neither Django nor the SDK."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from durable_admin.client import Client, ExecutionFailed
    from durable_admin.local import Execution, fail, get, signal, start, succeed
    from executions.errors import CallbackClosed, Conflict, Invalid, NameTaken, NotFound, Refused
    from executions.functions.registry import durable_function, register
    from executions.functions.remote import register_remote
    from executions.handlers.approvals import Decision, request_approval
    from executions.handlers.limit import Limit
    from executions.handlers.sdk.typed_context import Context
    from executions.handlers.signal import Signal
    from executions.handlers.step_scope import step_token
    from executions.idempotency.decorator import idempotent
    from executions.idempotency.errors import KeyInProgress, MissingKey, PayloadMismatch, ResultNotStored
    from executions.schedules.declaration import Cron, Every

__all__ = [
    "CallbackClosed",
    "Client",
    "Conflict",
    "Context",
    "Cron",
    "Decision",
    "Every",
    "Execution",
    "ExecutionFailed",
    "Invalid",
    "KeyInProgress",
    "Limit",
    "MissingKey",
    "NameTaken",
    "NotFound",
    "PayloadMismatch",
    "Refused",
    "ResultNotStored",
    "Signal",
    "durable_function",
    "fail",
    "get",
    "idempotent",
    "register",
    "register_remote",
    "request_approval",
    "signal",
    "start",
    "step_token",
    "succeed",
]

_WITHOUT_DJANGO = {
    "durable_admin.client": ("Client", "ExecutionFailed"),
    "executions.errors": ("CallbackClosed", "Conflict", "Invalid", "NameTaken", "NotFound", "Refused"),
    "executions.functions.registry": ("durable_function", "register"),
    "executions.functions.remote": ("register_remote",),
    "executions.handlers.approvals": ("Decision", "request_approval"),
    "executions.handlers.limit": ("Limit",),
    "executions.handlers.sdk.typed_context": ("Context",),
    "executions.handlers.signal": ("Signal",),
    "executions.handlers.step_scope": ("step_token",),
    "executions.schedules.declaration": ("Cron", "Every"),
}
_WITH_DJANGO = {
    "durable_admin.local": ("Execution", "fail", "get", "signal", "start", "succeed"),
    "executions.idempotency.decorator": ("idempotent",),
    "executions.idempotency.errors": ("KeyInProgress", "MissingKey", "PayloadMismatch", "ResultNotStored"),
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in (_WITHOUT_DJANGO | _WITH_DJANGO).items():
            if name in names:
                if module in _WITH_DJANGO:
                    import_module("durable_admin.project").set_up_for_program()
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
