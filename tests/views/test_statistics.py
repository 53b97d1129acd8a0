from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from executions.database import clock
from executions.models.tally import PERIODS, Tally
from executions.queries import statistics
from executions.scheduler import statistics as tallying
from executions.services import actions
from tests.support.runs import ADMIN


def test_each_end_is_counted_once_in_every_period(shop, engine):
    for plan in ("succeed", "succeed", "succeed", "fail"):
        shop.order(plan)
    actions.stop(ADMIN, shop.order("wait").id)
    engine.start("email")
    tallying.tally()
    tallying.tally()
    for period in PERIODS:
        summary = statistics.by_function(None, period)["order"]
        assert (summary.succeeded, summary.failed, summary.stopped, summary.success_rate) == (3, 1, 1, 0.75)
        assert sum(bucket.total for bucket in statistics.outcomes(None, period)) == 6
        assert sum(bucket.total for bucket in statistics.outcomes(["email"], period)) == 1


def test_a_retry_adds_its_own_outcome_and_deleting_takes_none_away(shop, engine):
    run = shop.order("fail")
    tallying.tally()
    shop.mend()
    actions.retry(ADMIN, run.id)
    engine.settle()
    tallying.tally()
    actions.delete(ADMIN, run.id)
    summary = statistics.by_function(None)["order"]
    assert (summary.succeeded, summary.failed) == (1, 1)


def test_several_schedulers_count_nothing_twice(shop, monkeypatch):
    monkeypatch.setattr(tallying, "BATCH", 2)
    for _ in range(20):
        shop.order()

    def scheduler(_):
        while tallying.tally():
            pass
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scheduler, range(4)))
    assert statistics.by_function(None)["order"].succeeded == 20


def test_percentiles_are_within_five_percent(engine):
    now = clock.now()
    tallying.add(("f", "SUCCEEDED", now - timedelta(seconds=seconds), now) for seconds in range(1, 1001))
    summary = statistics.by_function(None)["f"]
    assert [each.total_seconds() for each in (summary.p50, summary.p95, summary.p99)] == pytest.approx(
        [500, 950, 990], rel=0.05
    )


def test_buckets_leave_with_their_period(shop, engine):
    for _ in range(2):
        engine.advance(2 * 3600)
        shop.order()
        tallying.tally()
    assert Tally.objects.filter(period="1h").count() == 1
    assert Tally.objects.get(period="all").succeeded == 2
    assert statistics.by_function(None, "24h")["order"].succeeded == 2
