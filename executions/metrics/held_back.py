"""Metrics of what flow control holds back. A concurrency key comes from a payload, so it is never a label."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Min, QuerySet
from prometheus_client.core import GaugeMetricFamily, Metric

from executions.models import Execution, WaitingFor
from executions.models.execution import HOLDS_SLOT, IN_KEY_QUEUE
from executions.queries import search


def collect(rows: QuerySet[Execution], functions: list[str], now: datetime) -> Iterator[Metric]:
    held = rows.filter(search.waiting("held")).values_list("function", "waiting_for").annotate(n=Count("*"))
    counts = {(function, reason): count for function, reason, count in held}
    oldest = dict(rows.filter(IN_KEY_QUEUE).values_list("function").annotate(since=Min("queued_at")))
    holders = dict(rows.filter(HOLDS_SLOT).values_list("function").annotate(n=Count("*")))

    held_back = GaugeMetricFamily(
        "durable_held_back",
        "Executions that wait for their start time, a concurrency key's slot or a limit.",
        labels=["function", "reason"],
    )
    slots = GaugeMetricFamily(
        "durable_key_slots_used", "Executions that count towards max_per_key.", labels=["function"]
    )
    waits = GaugeMetricFamily(
        "durable_key_queue_age_seconds", "How long the oldest has queued for a concurrency key.", labels=["function"]
    )
    for function in functions:
        for reason in (WaitingFor.START, WaitingFor.SLOT, WaitingFor.LIMIT):
            held_back.add_metric([function, reason.value], counts.get((function, reason), 0))
        slots.add_metric([function], holders.get(function, 0))
        waits.add_metric([function], max(0.0, (now - oldest.get(function, now)).total_seconds()))
    yield from (held_back, slots, waits)
