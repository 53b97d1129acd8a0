"""The periodic tasks that export spans and report failures. Only they wait for the collector, or for Sentry."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from executions.database import clock
from executions.database.outages import log_and_continue
from executions.engine import telemetry
from executions.models import Execution
from executions.models.telemetry import PendingTelemetry
from executions.notifications import outbox, sentry_client, sentry_events
from executions.tracing import history, providers
from executions.tracing.ids import TraceContext

Kind = PendingTelemetry.Kind
Batch = list[tuple[Execution, PendingTelemetry]]
# OpenTelemetry's SDK drops what does not fit in its queue, which holds 2,048 spans.
_ROWS, _FLUSH_EVERY_SPANS = 100, 500
_EXIT_SECONDS = 5
_REST_WHILE_SENTRY_IS_AWAY = timedelta(seconds=10)
_reports_resume_at = datetime.min.replace(tzinfo=UTC)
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
    """One at a time, since what a scheduler has taken is lost if it is killed."""
    global _reports_resume_at
    if (client := sentry_client.current()) is None:
        return len(telemetry.take(Kind.FAILURE, _ROWS)) == _ROWS
    if clock.now() < _reports_resume_at:
        return False
    from executions.notifications import sentry_delivery

    with _taken(Kind.FAILURE, 1) as batch:
        for execution, pending in batch:
            with log_and_continue("report a failure to Sentry"):
                event = sentry_events.of_failure(execution, pending)
                if event and not sentry_delivery.send(client, event):
                    _reports_resume_at = clock.now() + _REST_WHILE_SENTRY_IS_AWAY
                    if clock.now() - event["timestamp"] < outbox.GIVE_UP_AFTER:
                        telemetry.put_back(pending)
    return bool(batch)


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
