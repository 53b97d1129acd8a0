"""The metrics of limits on steps. A limit's keys come from payloads, so they are summed and never a label."""

from collections.abc import Iterator
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric

from executions.auth.principal import Principal
from executions.queries import step_limits

_GAUGES = {
    "rate": "Attempts that may begin in a window.",
    "window_seconds": "The length of the rate's window.",
    "concurrency": "Attempts that may run at once.",
    "begun": "Attempts that began in the window that ends now.",
    "running": "Attempts that are running.",
    "waiting": "Steps that wait for their turn.",
    "longest_wait_seconds": "How long the oldest of those has waited.",
}


def collect(who: Principal, now: datetime) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"durable_limit_{name}", text, labels=["limit"]) for name, text in _GAUGES.items()
    }
    for use in step_limits.in_use(who.functions):
        bounds, total = use.limit.in_force, use.total
        values = {
            "rate": bounds.rate,
            "window_seconds": bounds.rate and bounds.per,
            "concurrency": bounds.concurrency,
            "begun": use.begun,
            "running": total.running,
            "waiting": total.waiting,
            "longest_wait_seconds": max(0, (now - (total.waiting_since or now)).total_seconds()),
        }
        for name, value in values.items():
            if value is not None:
                gauges[name].add_metric([use.limit.name], value)
    yield from gauges.values()
