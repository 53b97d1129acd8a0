"""The periodic tasks that export spans and report failures. Only they wait for the collector, or for Sentry."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from executions.database.outages import log_and_continue
from executions.engine import telemetry
from executions.models import Execution
from executions.models.telemetry import PendingTelemetry
from executions.notifications import sentry_client, sentry_events
from executions.tracing import history, providers
from executions.tracing.ids import TraceContext

Kind = PendingTelemetry.Kind
Batch = list[tuple[Execution, PendingTelemetry]]
# Both SDKs drop what does not fit in their queues, which hold 2,048 spans and 100 events.
_ROWS, _FLUSH_EVERY_SPANS, _FAILURES = 100, 500, 25
_SENTRY_SECONDS, _EXIT_SECONDS = 30, 5
_in_hand = {kind: threading.Lock() for kind in Kind}


def export_spans() -> bool:
    provider = providers.current()
    with _taken(Kind.SPANS, _ROWS) as batch:
        if provider and batch:
            from executions.tracing.recording import Recorder

            recorder, count = Recorder(provider), 0
            for execution, pending in batch:
                place = TraceContext.parse(execution.trace_context or "")
                with log_and_continue("export an execution's spans"):
                    for span in history.spans(execution, pending):
                        recorder.record(place, span)
                        if (count := count + 1) % _FLUSH_EVERY_SPANS == 0:
                            provider.force_flush()
            provider.force_flush()
    return len(batch) == _ROWS


def report_failures() -> bool:
    if (client := sentry_client.current()) is None:
        return len(telemetry.take(Kind.FAILURE, _ROWS)) == _ROWS
    with _taken(Kind.FAILURE, _FAILURES) as batch:
        for execution, pending in batch:
            with log_and_continue("report a failure to Sentry"):
                if event := sentry_events.of_failure(execution, pending):
                    sentry_client.send(client, event)
        if batch:
            client.flush(_SENTRY_SECONDS)
    return len(batch) == _FAILURES


@contextmanager
def _taken(kind: PendingTelemetry.Kind, most: int) -> Iterator[Batch]:
    with _in_hand[kind]:
        rows = telemetry.take(kind, most)
        executions = Execution.objects.in_bulk({row.execution_id for row in rows})
        yield [(executions[row.execution_id], row) for row in rows if row.execution_id in executions]


@atexit.register
def _finish_batches() -> None:
    """What has been taken is no longer in the database, so a scheduler that is stopping sends it, and takes no more."""
    for lock in _in_hand.values():
        lock.acquire(timeout=_EXIT_SECONDS)
