"""The spans in a stretch of an execution's history: from the end of one invocation, or of the execution, to the next.

No input, result or error message is put in a span. An error is known by its type alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from executions.models import Event, Execution, Operation
from executions.models.telemetry import PendingTelemetry
from executions.tracing import ids
from executions.tracing.ids import TraceContext

_OUTCOMES = {
    "Succeeded": "SUCCEEDED",
    "Failed": "FAILED",
    "TimedOut": "TIMED_OUT",
    "Stopped": "STOPPED",
    "Cancelled": "CANCELLED",
}
_INVOCATION_END = "InvocationCompleted"
_BOUNDARIES = (_INVOCATION_END, *(f"Execution{verb}" for verb in _OUTCOMES))
_UNFINISHED = "UNFINISHED"
# With these the invocation ended before the handler had begun, so it ran no step.
_NOT_BEGUN = ("Runtime.ImportModuleError", "Runtime.NoSandbox", "Runtime.Unreachable")
_PAGE = 500


@dataclass(frozen=True)
class Span:
    name: str
    id: int
    parent_id: int  # 0 for a trace's root
    start: datetime
    end: datetime
    attributes: dict[str, Any]
    error_type: str | None = None  # if it failed
    is_execution: bool = False


def spans(execution: Execution, pending: PendingTelemetry) -> Iterator[Span]:
    """Nothing if the execution has just been deleted."""
    ends = Event.objects.filter(execution_id=execution.id, operation_id="", type__in=_BOUNDARIES)
    found = list(ends.filter(number__lte=pending.event).defer("payload").order_by("-number")[:2])
    if found:
        yield from _Stretch(execution, pending.facts, found[0], found[1] if found[1:] else None).spans()


def _outcome(event: Event) -> str | None:
    return next((outcome for verb, outcome in _OUTCOMES.items() if event.type.endswith(verb)), None)


def _error_type(event: Event) -> str:
    return str((event.error or {}).get("ErrorType") or "Error")[:200]


class _Stretch:
    def __init__(self, execution: Execution, facts: dict[str, Any], last: Event, previous: Event | None) -> None:
        self.execution, self.facts, self.last = execution, facts, last
        self.after = previous.number if previous else 1
        self.events = Event.objects.filter(execution_id=execution.id).defer("payload")
        self.operations = Operation.objects.filter(execution_id=execution.id).defer("result", "error")
        self.span_id = ids.of_execution(execution.id, facts["retries"])
        self.began = self._retried_at() if facts["retries"] else execution.started_at
        self.started: dict[str, datetime] = {}  # operations that have started in this stretch and not yet ended
        self.invoked_at = datetime.fromisoformat(facts["invoked_at"]) if "invoked_at" in facts else None
        if self.invoked_at and previous and previous.type != _INVOCATION_END and previous.at > self.invoked_at:
            self.invoked_at = None  # it outlived the execution, and its spans were cut off at that end

    def _retried_at(self) -> datetime:
        resumed = self.events.filter(operation_id="", type="ExecutionResumed", number__lt=self.last.number)
        retries = (event.at for event in resumed.order_by("-number") if (event.details or {}).get("retry"))
        return next(retries, self.execution.started_at)

    def spans(self) -> Iterator[Span]:
        for first in range(self.after + 1, self.last.number, _PAGE):
            page = self.events.filter(number__gte=first, number__lt=min(first + _PAGE, self.last.number))
            events = list(page.exclude(operation_id="").order_by("number"))
            rows = {row.id: row for row in self._rows([event.operation_id for event in events if _outcome(event)])}
            for event in events:
                yield from self._read(event, rows.get(event.operation_id))
        if self.invoked_at:
            yield from self._interrupted_attempts()
            yield self._invocation(self.invoked_at)
        if self.last.type != _INVOCATION_END:
            yield from self._unfinished_operations()
            yield self._execution()

    def _rows(self, operation_ids: list[str]) -> Iterator[Operation]:
        for first in range(0, len(operation_ids), _PAGE):
            yield from self.operations.filter(id__in=operation_ids[first : first + _PAGE])

    def _read(self, event: Event, row: Operation | None) -> Iterator[Span]:
        is_step = event.type.startswith("Step")
        if is_step and (self.invoked_at is None or event.at < self.invoked_at):
            return  # no invocation ran it here: a retry has recorded it late, or by hand
        if (outcome := _outcome(event)) is None:
            self.started[event.operation_id] = event.at
        elif row:
            error_type = _error_type(event) if outcome in ("FAILED", "TIMED_OUT") else None
            if is_step:
                attempt = (event.details or {})["RetryDetails"]["CurrentAttempt"]
                yield self._attempt(row, attempt, event.at, outcome, error_type)
            else:
                yield self._operation(row, event.at, outcome, error_type)

    def _interrupted_attempts(self) -> Iterator[Span]:
        running, crashed = self.facts["running"], self.last.type == _INVOCATION_END and self.last.error is not None
        # A step that runs again after a crash records no second start.
        again = running if crashed and _error_type(self.last) not in _NOT_BEGUN else {}
        for row in self._rows([*(self.started | again)]):
            if row.type == "STEP":
                attempt, error_type = running.get(row.id, row.attempt + 1), _error_type(self.last) if crashed else None
                yield self._attempt(row, attempt, self.last.at, _UNFINISHED, error_type)

    def _unfinished_operations(self) -> Iterator[Span]:
        """Without these, the steps and children under them would have no parent."""
        abandoned = self.operations.filter(abandoned=True, status="STARTED", discarded=False).exclude(type="STEP")
        in_this_run = abandoned.filter(started_at__range=(self.began, self.last.at)).values_list("id", flat=True)
        for row in self._rows([*{*self.facts["open"], *(in_this_run if self.execution.operation_count else ())}]):
            yield self._operation(row, self.last.at, _UNFINISHED, None)

    # ---- the four kinds of span

    def _attempt(self, step: Operation, attempt: int, end: datetime, outcome: str, error_type: str | None) -> Span:
        invocation = self.facts["invocation"]
        span_id = ids.of_attempt(self.execution.id, invocation, step.id, attempt)
        parent_id = self._context_of(step) or ids.of_invocation(self.execution.id, invocation)
        start = self.started.pop(step.id, self.invoked_at or end)
        numbers = {"durable.attempt.number": attempt, "durable.invocation.number": invocation}
        return Span(step.label, span_id, parent_id, start, end, self._about(step, outcome) | numbers, error_type)

    def _operation(self, row: Operation, end: datetime, outcome: str, error_type: str | None) -> Span:
        span_id = ids.of_operation(self.execution.id, self.facts["retries"], row.id)
        start = self.started.pop(row.id, max(row.started_at, self.began))
        parent_id = self._context_of(row) or self.span_id
        return Span(row.label, span_id, parent_id, start, end, self._about(row, outcome), error_type)

    def _invocation(self, start: datetime) -> Span:
        number, crashed = self.facts["invocation"], self.last.type == _INVOCATION_END and self.last.error is not None
        attributes = self._common() | {"durable.invocation.number": number}
        name, span_id = f"{self.execution.function} invocation", ids.of_invocation(self.execution.id, number)
        error_type = _error_type(self.last) if crashed else None
        return Span(name, span_id, self.span_id, start, self.last.at, attributes, error_type)

    def _execution(self) -> Span:
        execution, retries, status = self.execution, self.facts["retries"], _outcome(self.last)
        caller = TraceContext.parse(execution.trace_context or "").parent_id
        attributes = self._common() | {
            "durable.execution.arn": execution.arn,
            "durable.execution.name": execution.name,
            "durable.execution.status": status,
            "durable.execution.retries": retries,
        }
        return Span(
            execution.function,
            self.span_id,
            ids.of_execution(execution.id, 0) if retries else caller,
            self.began,
            self.last.at,
            attributes,
            (self.facts["error_type"] or "Error") if status in ("FAILED", "TIMED_OUT") else None,
            is_execution=True,
        )

    def _context_of(self, row: Operation) -> int | None:
        return ids.of_operation(self.execution.id, self.facts["retries"], row.parent_id) if row.parent_id else None

    def _common(self) -> dict[str, Any]:
        return {
            "durable.execution.id": str(self.execution.id),
            "durable.function.name": self.execution.function,
            "durable.function.version": self.facts["version"],
        }

    def _about(self, row: Operation, outcome: str) -> dict[str, Any]:
        return self._common() | {
            "durable.operation.id": row.id,
            "durable.operation.type": row.type,
            "durable.operation.subtype": row.sub_type,
            "durable.operation.name": row.label,
            "durable.operation.status": outcome,
        }
