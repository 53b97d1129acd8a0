import pytest
from prometheus_client.parser import text_string_to_metric_families

from executions.auth import api_keys
from executions.database import clock
from executions.engine.heartbeats import Heartbeat
from executions.models import Process
from executions.scheduler import statistics
from executions.services import actions
from tests.support.runs import ADMIN, Run


@pytest.fixture(autouse=True)
def functions(engine):
    engine.function(lambda event, context: context.wait(event), name="nap")
    engine.function(lambda event, context: 1 / 0, name="broken")
    engine.function(lambda event, context: context.wait_for_callback(lambda callback_id: None), name="ask")


def get(client, role="viewer", **limits):
    return client.get(
        "/metrics", headers={"Authorization": f"Bearer {api_keys.create(ADMIN, 'scraper', role, **limits).token}"}
    )


def scrape(client, **limits):
    statistics.tally()
    families = text_string_to_metric_families(get(client, **limits).text)
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def test_it_needs_a_key_that_may_see_executions(client):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert get(client, "approver").status_code == 403
    assert get(client)["Content-Type"].startswith("text/plain; version=0.0.4")


def test_outcomes_and_durations_never_go_down(engine, client):
    runs = [engine.complete("nap", seconds) for seconds in (30, 30, 600)]
    engine.start("broken")
    before = scrape(client)
    assert before["durable_executions_ended_total nap SUCCEEDED"] == 3
    assert before["durable_executions_ended_total broken FAILED"] == 1
    assert before["durable_executions_ended_total ask FAILED"] == 0
    buckets = [before[f"durable_execution_duration_seconds_bucket nap {top}"] for top in ("15.0", "300.0", "+Inf")]
    assert buckets == [0, 2, 3]
    spent = sum((run.row.ended_at - run.row.started_at).total_seconds() for run in runs)
    assert before["durable_execution_duration_seconds_sum nap"] == pytest.approx(spent, rel=0.05)

    actions.delete(ADMIN, runs[0].id)
    clock.advance(100 * 86400)
    engine.complete("nap", 1)
    assert scrape(client)["durable_executions_ended_total nap SUCCEEDED"] == 4


def test_backlog_and_timer_lag(engine, client):
    engine.start("nap", 100)
    engine.start("ask")
    actions.pause(ADMIN, engine.start("nap", 5000).id)
    for _ in range(3):
        Run.start("nap", 5000)
    engine.claim()
    clock.advance(1000)

    now = scrape(client)
    assert (now["durable_executions nap RUNNING"], now["durable_executions nap PAUSED"]) == (4, 1)
    assert (now["durable_due_backlog nap"], now["durable_invocations nap"]) == (2, 1)
    assert (now["durable_callbacks_waiting ask"], now["durable_timers_due"]) == (1, 2)
    assert now["durable_due_backlog_age_seconds nap"] >= 1000
    assert now["durable_timer_lag_seconds"] >= 990

    engine.settle()
    now = scrape(client)
    assert now["durable_due_backlog nap"] == now["durable_timer_lag_seconds"] == 0


def test_a_worker_that_hears_nothing_or_is_silent_is_not_live(engine, client):
    Heartbeat(Process.Role.WORKER, concurrency=100).beat()
    clock.advance(60)
    Heartbeat(Process.Role.WORKER, concurrency=8).beat()
    Heartbeat(Process.Role.WORKER, concurrency=4).beat(consuming=False)
    Heartbeat(Process.Role.SCHEDULER).beat()

    now = scrape(client)
    assert (now["durable_workers live"], now["durable_workers polling"]) == (1, 1)
    assert (now["durable_worker_slots"], now["durable_schedulers"]) == (12, 1)


def test_a_limited_key_sees_only_its_functions(engine, client):
    engine.start("broken")
    engine.start("nap", 100)
    clock.advance(200)
    limited = scrape(client, functions=["ask"])
    assert not [name for name in limited if "nap" in name or "broken" in name]
    assert limited["durable_timers_due"] == limited["durable_executions ask RUNNING"] == 0
