"""The metrics. All are read from the database, so every web server gives the same answer for the whole installation."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Count, Min, QuerySet
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from executions.auth.principal import Principal
from executions.database import clock
from executions.metrics import held_back, limits
from executions.models import ENDED, Callback, CallbackStatus, Execution, Function, Process, Status
from executions.models.notice import Notice
from executions.models.tally import Tally

_BUCKET_SECONDS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800, 3600, 4 * 3600, 86400, 7 * 86400)
_UNFINISHED = (Status.RUNNING, Status.PAUSING, Status.PAUSED)


class Readings:
    """One scrape, limited to the API key's functions. Every function has each series, if only at 0."""

    def __init__(self, who: Principal) -> None:
        self._who, self._now = who, clock.now()
        self._functions = list(who.scope(Function.objects.order_by("name"), "name").values_list("name", flat=True))
        self._executions = who.scope(Execution.objects.all())

    def collect(self) -> Iterator[Metric]:
        yield from self._outcomes()
        yield from self._work()
        yield from self._backlogs()
        yield from held_back.collect(self._executions, self._functions, self._now)
        yield from limits.collect(self._who, self._now)
        yield from self._processes()

    def _outcomes(self) -> Iterator[Metric]:
        tallies = {tally.function: tally for tally in self._who.scope(Tally.objects.filter(period="all"))}
        ended = CounterMetricFamily("durable_executions_ended", "Ends, by outcome.", labels=["function", "status"])
        durations = HistogramMetricFamily(
            "durable_execution_duration_seconds", "From start to success, to within 5%.", labels=["function"]
        )
        for function in self._functions:
            tally = tallies.get(function) or Tally()
            for status in sorted(ENDED):
                ended.add_metric([function, str(status)], getattr(tally, status.lower()))
            bands = [(Tally.middle_of(int(band)).total_seconds(), count) for band, count in tally.durations.items()]
            buckets = [(str(float(top)), sum(n for seconds, n in bands if seconds <= top)) for top in _BUCKET_SECONDS]
            buckets.append(("+Inf", sum(count for _, count in bands)))
            durations.add_metric([function], buckets, sum(seconds * count for seconds, count in bands))
        yield from (ended, durations)

    def _work(self) -> Iterator[Metric]:
        rows = self._executions.filter(status__in=_UNFINISHED).values_list("function", "status").annotate(n=Count("*"))
        counts = {(function, status): count for function, status, count in rows}
        unfinished = GaugeMetricFamily("durable_executions", "Unfinished executions.", labels=["function", "status"])
        for function in self._functions:
            for status in _UNFINISHED:
                unfinished.add_metric([function, status.value], counts.get((function, status), 0))
        yield unfinished
        invoked = self._executions.filter(token__isnull=False)
        yield self._gauge("durable_invocations", "Invocations in progress.", _count(invoked))
        waiting = self._who.scope(Callback.objects.filter(status=CallbackStatus.WAITING))
        yield self._gauge("durable_callbacks_waiting", "Callbacks that wait for an answer.", _count(waiting))

    def _backlogs(self) -> Iterator[Metric]:
        ready = self._executions.filter(status=Status.RUNNING, token__isnull=True, ready_at__lte=self._now)
        rows = list(ready.values_list("function").annotate(n=Count("*"), oldest=Min("ready_at")))
        yield self._gauge("durable_due_backlog", "Executions that wait for a worker.", {f: n for f, n, _ in rows})
        ages = {function: self._age(oldest) for function, _, oldest in rows}
        yield self._gauge("durable_due_backlog_age_seconds", "How long the oldest has waited for a worker.", ages)

        due = self._executions.filter(due_at__lte=self._now).aggregate(n=Count("*"), oldest=Min("due_at"))
        yield GaugeMetricFamily("durable_timers_due", "Executions that wait for the scheduler.", due["n"])
        yield GaugeMetricFamily("durable_timer_lag_seconds", "How late the oldest timer is.", self._age(due["oldest"]))

        undelivered = self._who.scope(Notice.objects.filter(next_attempt_at__isnull=False))
        webhooks, emails = undelivered.filter(recipient="").count(), undelivered.exclude(recipient="").count()
        yield GaugeMetricFamily("durable_webhooks_undelivered", "Webhooks not yet taken.", webhooks)
        yield GaugeMetricFamily("durable_emails_undelivered", "E-mail notices not yet taken.", emails)

    def _processes(self) -> Iterator[Metric]:
        live = Process.objects.live(self._now)
        workers = list(live.filter(role=Process.Role.WORKER).values_list("consuming", "concurrency"))
        by_state = GaugeMetricFamily(
            "durable_workers", "Workers: live, or polling because no message reaches them.", labels=["state"]
        )
        by_state.add_metric(["live"], sum(consuming for consuming, _ in workers))
        by_state.add_metric(["polling"], sum(not consuming for consuming, _ in workers))
        yield by_state
        slots = sum(concurrency for _, concurrency in workers)
        yield GaugeMetricFamily("durable_worker_slots", "Invocations that the workers can run at once.", slots)
        limits = dict(live.filter(role=Process.Role.WORKER).values_list("limited_by").annotate(n=Count("*")))
        about = "Workers that have no room, by what limits them."
        limited = GaugeMetricFamily("durable_workers_limited", about, labels=["by"])
        for limit in Process.Limit.values:
            limited.add_metric([limit], limits.get(limit, 0))
        yield limited
        sandboxes = sum(live.values_list("sandboxes", flat=True))
        yield GaugeMetricFamily("durable_sandboxes", "Sandboxes, busy or idle.", sandboxes)
        schedulers = live.filter(role=Process.Role.SCHEDULER).count()
        yield GaugeMetricFamily("durable_schedulers", "Live schedulers.", schedulers)

    def _gauge(self, name: str, description: str, values: dict[str, Any]) -> Metric:
        gauge = GaugeMetricFamily(name, description, labels=["function"])
        for function in self._functions:
            gauge.add_metric([function], values.get(function, 0))
        return gauge

    def _age(self, moment: datetime | None) -> float:
        return (self._now - moment).total_seconds() if moment else 0.0


def _count(rows: QuerySet[Any]) -> dict[str, int]:
    return dict(rows.values_list("function").annotate(n=Count("*")))
