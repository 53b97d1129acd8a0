"""Starting an execution from inside a program that shares the product's database."""

from typing import Any

from executions.access import acts
from executions.access.principal import APPLICATION
from executions.engine import payloads
from executions.models import Execution


def start(function: str, input: Any = payloads.ABSENT, *, name: str | None = None) -> Execution:
    """Start `function`, or return the execution that this name or idempotency key already has.

    Inside `transaction.atomic()` it commits with the caller's rows: a rollback starts nothing.
    """
    return acts.start(APPLICATION, function, payloads.serialize(input), name=name).execution
