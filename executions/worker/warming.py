"""Work that is done once before forking, because each sandbox would otherwise repeat it and keep its own result."""

from importlib import import_module

from executions.database import rows, sql
from executions.engine import statements
from executions.functions.registry import Registered
from executions.handlers.identity import origins
from executions.models import Event, Execution, Operation


def load_lazy_parts() -> None:
    import_module("executions.handlers.sdk.service_context")
    # These draw a harmless random value on import, which would rule a template out. Celery and httpx import them.
    import_module("billiard")
    import_module("rich.style")
    for model in (Execution, Operation, Event):
        sql.columns(model)
        sql.read(model, [])
        statements.column_names(model)
        rows.build(model, {})


def read_code(function: Registered) -> None:
    """This looks at every module, and a fork copies each page of memory that it looks at."""
    if function.spec.durable:
        origins.of_handler(function.handler)
