"""The scheduler's periodic tasks, each with the seconds between its calls.

Each runs on its own thread, in every scheduler. One that returns something true has more to do and is called again at
once.
"""

from collections.abc import Callable

from executions.engine.flow import slots
from executions.functions import catalog
from executions.idempotency import claims
from executions.notifications import tasks as alerts
from executions.retention import audit_entries, purge
from executions.scheduler import bulk_jobs, statistics, step_limits, telemetry
from executions.schedules import deployed, history, ticks

TASKS: dict[Callable[[], object], float] = {
    catalog.reconcile: 5,
    bulk_jobs.work: 0.5,
    statistics.tally: 2,
    purge.work: 1,
    **alerts.TASKS,
    audit_entries.work: 5,
    slots.sweep: 2,
    ticks.work: 0.5,
    deployed.follow_workers: 5,
    history.tidy: 3600,
    step_limits.work: step_limits.LOOK_SECONDS,
    telemetry.export_spans: 1,
    telemetry.report_failures: 1,
    claims.sweep: 3600,
}
