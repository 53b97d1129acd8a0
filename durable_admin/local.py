"""Starting an execution from inside a program that shares the product's database."""

from typing import Any

from executions.auth.principal import APPLICATION
from executions.engine.outages import reconnecting
from executions.formats import payloads
from executions.models import Execution
from executions.server import configured
from executions.services import actions


def start(function: str, input: Any = payloads.ABSENT, *, name: str | None = None) -> Execution:
    """Start `function`, or return the execution that this name or idempotency key already has.

    Inside `transaction.atomic()` it commits with the caller's rows: a rollback starts nothing.
    """
    text = payloads.serialize(input)
    with reconnecting():
        return configured.registering(function, lambda: actions.start(APPLICATION, function, text, name=name)).execution
