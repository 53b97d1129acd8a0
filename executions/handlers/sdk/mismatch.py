"""Noticing that a handler no longer asks for what its execution recorded, and saying how the two differ."""

import json

from aws_durable_execution_sdk_python.identifier import OperationIdentifier

from executions.engine.state import State
from executions.errors import MISMATCH, ErrorObject, error_object
from executions.handlers.identity.origins import Origin
from executions.handlers.identity.shifts import Shifts
from executions.models import Operation


class Mismatches:
    """For one invocation. An error's ErrorData is JSON: the `operation`, `recorded`, `asked` and `code_changed`."""

    def __init__(self, state: State, fingerprint: str) -> None:
        self._state, self._shifts = state, Shifts()
        # Two versions can share their source and differ in their settings.
        self.code = f"{fingerprint}:{state.execution.version}" if fingerprint else None

    def recorded(self, operation_id: str | None) -> Operation | None:
        row = self._state.operations.get(operation_id or "")
        return None if row is None or row.discarded else row

    def code_has_changed(self) -> bool:
        """Since the latest operation was recorded. That operation's code had replayed all the earlier ones."""
        rows = [row for row in self._state.operations.values() if row.option("code") and not row.discarded]
        return bool(rows) and max(rows, key=lambda row: row.started_at).option("code") != self.code

    def shifted(self, asked: OperationIdentifier, origin: Origin) -> ErrorObject | None:
        """For an operation whose type and name are as recorded, which is all that the SDK compares."""
        recorded = self.recorded(asked.operation_id)
        if recorded is None or (found := self._shifts.find(recorded, origin)) is None:
            return None
        recorded, origin = found
        was = _with_source(_describe_row(recorded), recorded.option("source"))
        now = _with_source(_describe(recorded.sub_type, recorded.name, origin.label), origin.source)
        return self._error(recorded, was, now)

    def different(self, asked: OperationIdentifier, origin: Origin) -> ErrorObject:
        return self.instead(asked.operation_id, _describe(asked.sub_type, asked.name, origin.label))

    def instead(self, operation_id: str | None, asked: str) -> ErrorObject:
        recorded = self.recorded(operation_id)
        return self._error(recorded, _describe_row(recorded) if recorded else "another operation", asked)

    def unreadable(self, recorded: Operation, reason: str) -> ErrorObject:
        """For a stored result whose class has gone or changed too much."""
        was, why = _describe_row(recorded), reason.rstrip(".")
        error = self._error(recorded, was, f"a result that the stored one does not fit ({why})")
        message = f"The code no longer matches this execution: the result of {was} cannot be read, because {why}."
        return error | {"ErrorMessage": message}

    def _error(self, recorded: Operation | None, was: str, now: str) -> ErrorObject:
        changed = not (self.code and recorded and recorded.option("code") == self.code)
        difference = f"recorded {was}, and the code now asks for {now} there."
        if changed:
            message = f"The code no longer matches this execution: it {difference}"
        else:
            message = (
                f"The handler is not deterministic: this execution {difference} Its source has not changed, so look "
                "for a time, a random value, a setting or outside data that it reads outside a step."
            )
        data = {"operation": recorded.id if recorded else None, "recorded": was, "asked": now, "code_changed": changed}
        return error_object(MISMATCH, message) | {"ErrorData": json.dumps(data)}


def _describe_row(row: Operation) -> str:
    return _describe(row.sub_type or row.type, row.name, row.option("label"))


def _describe(kind: str, name: str | None, label: str | None) -> str:
    return f"{kind} {name!r}" if name else f"an unnamed {kind}" + (f" that calls {label}" if label else "")


def _with_source(description: str, source: str | None) -> str:
    return f"{description} ({source})" if source else description
