"""The scheduler's periodic duties: a function's path, and the seconds between calls.

Each runs on its own thread, in every scheduler. One that returns something true has more to do and is called again at
once.
"""

DUTIES = {
    "executions.runtime.catalogue.reconcile": 5.0,
    "executions.access.bulk.work": 0.5,
    "executions.engine.statistics.tally": 2.0,
    "executions.engine.purge.work": 1.0,
    "executions.runtime.webhooks.work": 1.0,
    "executions.idempotency.claims.sweep": 3600.0,
}
