"""What users import. Names load on first use, so importing this package starts neither Django nor the SDK."""

from importlib import import_module
from typing import Any

# name: (module, whether it needs Django to be set up)
_EXPORTS = {
    "durable_function": ("executions.functions.registry", False),
    "register": ("executions.functions.registry", False),
    "step_token": ("executions.handlers.step_scope", False),
    "request_approval": ("executions.handlers.approvals", False),
    "register_remote": ("executions.functions.remote", False),
    "idempotent": ("executions.idempotency.decorator", True),
    **dict.fromkeys(
        ("MissingKey", "PayloadMismatch", "KeyInProgress", "ResultNotStored"), ("executions.idempotency.errors", True)
    ),
    "Client": ("durable_admin.client", False),
    "start": ("durable_admin.local", True),
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, needs_django = _EXPORTS[name]
    if needs_django:
        import_module("durable_admin.script").set_up_for_program()
    return getattr(import_module(module), name)
