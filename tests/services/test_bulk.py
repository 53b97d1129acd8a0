import threading

import pytest
from django.db import connection

from executions.auth import api_keys
from executions.auth.principal import Principal
from executions.database import clock
from executions.errors import Conflict, Invalid, NotFound
from executions.models import AuditEntry, Execution
from executions.models.job import Job, JobItem
from executions.scheduler import bulk_jobs
from executions.services import actions, bulk
from executions.services.bulk import items
from tests.services.payments import progress, submit
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


def test_the_selection_is_fixed_and_each_act_is_audited_as_its_caller(provider, engine):
    chosen = [engine.start("sleep", name=f"private-{number}") for number in range(3)]
    job = bulk.draft(ADMIN, "stop", Execution.objects.filter(function="sleep"))
    later = engine.start("sleep")
    run_jobs(engine, 1)
    assert chosen[0].status == "RUNNING"
    actions.stop(ADMIN, chosen[0].id)
    bulk.start(Principal("operator", "operator"), job.id, "bad batch")
    run_jobs(engine, 1)
    assert progress(job) == ("COMPLETED", {"SKIPPED": 1, "SUCCEEDED": 2})
    assert [run.status for run in (*chosen, later)] == ["STOPPED"] * 3 + ["RUNNING"]
    assert AuditEntry.objects.filter(action="stop", actor="operator", reason="bad batch").count() == 2
    assert "private" not in f"{list(Job.objects.values())}{list(JobItem.objects.values())}"


def test_every_action(provider, engine):
    (failed,), asleep = provider.failed(1), engine.start("sleep")
    for action, holds in [
        ("pause", lambda: asleep.status == "PAUSED"),
        ("resume", lambda: asleep.status == "RUNNING"),
        ("wake", lambda: asleep.status == "SUCCEEDED"),
        ("mark_handled", lambda: failed.row.handled_at),
        ("delete", lambda: not Execution.objects.exists()),
    ]:
        job = submit(action)
        run_jobs(engine, 1)
        assert holds(), action
    assert progress(job) == ("COMPLETED", {"SUCCEEDED": 2})


def test_a_rate_is_kept_oldest_first_and_an_outage_is_not_made_up_for(provider, engine):
    provider.failed(8)
    provider.up = True
    submit("retry", pace=bulk.Pace(rate=0.001))
    for done in range(1, 4):
        run_jobs(engine, 1)
        assert provider.calls == list(range(done))
        clock.advance(1000 if done == 1 else 100_000)


def test_retries_that_keep_failing_halt_the_job_until_a_go_ahead(provider, engine):
    provider.failed(12)
    job = submit("retry", pace=bulk.Pace(rate=10_000, at_once=2, halt_after=4))
    run_jobs(engine, 5)
    assert progress(job) == ("HALTED", {"FAILED": 4, "PENDING": 8})
    assert (job.halt_reason, len(provider.calls)) == ("4 of the last 4 failed.", 4)
    provider.up = True
    bulk.proceed(ADMIN, job.id)
    run_jobs(engine, 5)
    assert progress(job) == ("COMPLETED", {"FAILED": 4, "SUCCEEDED": 8})


def test_by_default_a_provider_that_is_still_down_gets_at_most_34(provider, engine):
    provider.failed(45)
    job = submit("retry", pace=bulk.Pace(rate=10_000))
    run_jobs(engine, 3)
    assert progress(job)[0] == "HALTED"
    assert 10 <= len(provider.calls) <= 34


def test_a_failure_that_someone_has_since_dealt_with_is_not_retried(provider, engine):
    (refunded,) = provider.failed(1)
    job = submit("retry")
    actions.mark_handled(ADMIN, refunded.id)
    run_jobs(engine, 1)
    assert (progress(job), provider.calls) == (("COMPLETED", {"SKIPPED": 1}), [])


def test_a_retry_on_a_newer_version_runs_only_what_replays(provider, engine):
    def first(event, context):
        context.step(lambda: 1, name=event)
        raise ValueError

    engine.function(first, name="report", version=1)
    fits, differs = engine.start("report", "read"), engine.start("report", "fetch")
    engine.function(lambda event, context: context.step(lambda: 2, name="read"), name="report", version=2)
    with pytest.raises(NotFound):
        submit("retry", options={"version": "3"})
    job = submit("retry", options={"version": "2"})
    run_jobs(engine, 2)
    assert progress(job) == ("COMPLETED", {"SUCCEEDED": 1, "FAILED": 1})
    assert (fits.row.version, fits.result, differs.row.version) == ("2", 1, "1")
    assert "do not replay" in job.items.get(outcome="FAILED").detail


@pytest.mark.parametrize("function", ["pay", "parent"])
def test_retries_that_are_slow_to_fail_hold_the_others_back(provider, engine, function):
    provider.failed(6, function)
    provider.backoff = 600
    selection = Execution.objects.filter(function=function)
    job = bulk.submit(ADMIN, "retry", selection, pace=bulk.Pace(rate=10_000, at_once=2, halt_after=2))
    run_jobs(engine, 3)
    assert progress(job) == ("RUNNING", {"RUNNING": 2, "PENDING": 4})
    engine.advance(610)
    run_jobs(engine, 3)
    assert progress(job) == ("HALTED", {"FAILED": 2, "PENDING": 4})


def test_retries_that_go_on_to_wait_hold_nothing_back_and_are_followed_to_their_end(provider, engine):
    approved, rejected, _ = provider.failed(3, approval=True)
    provider.up = True
    job = submit("retry", pace=bulk.Pace(rate=10_000, at_once=1))
    run_jobs(engine, 3)
    assert progress(job) == ("COMPLETED", {"WAITING": 3})
    actions.succeed_callback(ADMIN, approved.callbacks[0])
    actions.fail_callback(ADMIN, rejected.callbacks[0])
    run_jobs(engine, 11)
    assert progress(job) == ("COMPLETED", {"SUCCEEDED": 1, "FAILED": 1, "WAITING": 1})


def test_a_trial_counts_real_retries_and_sets_aside_those_that_need_a_decision(provider, engine):
    (doubtful,) = provider.failed(1, interrupted=True)
    provider.failed(4)
    provider.up = True
    job = submit("retry", pace=bulk.Pace(rate=10_000, trial=2))
    run_jobs(engine, 2)
    assert progress(job) == ("TRIED", {"SET_ASIDE": 1, "SUCCEEDED": 2, "PENDING": 2})
    bulk.cancel(ADMIN, job.id)
    run_jobs(engine, 2)
    assert progress(job) == ("CANCELLED", {"SET_ASIDE": 1, "SUCCEEDED": 2, "CANCELLED": 2})
    assert (doubtful.row.retries, provider.calls) == (0, [0, 1])


def test_a_child_that_its_parents_retry_took_along_is_not_retried_twice(provider, engine):
    provider.failed(1, "parent")
    job = submit("retry", pace=bulk.Pace(at_once=1))
    run_jobs(engine, 4)
    assert (progress(job), provider.calls) == (("COMPLETED", {"FAILED": 1, "SKIPPED": 1}), [0])


def test_an_act_and_its_outcome_commit_together(provider, engine, monkeypatch):
    (run,) = provider.failed(1)
    job = submit("retry")

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(items, "settle", die)
        bulk_jobs.work()
    assert (run.row.retries, progress(job)) == (0, ("RUNNING", {"PENDING": 1}))


def test_several_schedulers_act_on_each_item_once(provider, engine):
    for _ in range(60):
        engine.start("sleep")
    job = submit("pause")

    def scheduler():
        while Job.objects.get().status == "RUNNING":
            bulk_jobs.work()
        connection.close()

    schedulers = [threading.Thread(target=scheduler) for _ in range(3)]
    for each in schedulers:
        each.start()
    for each in schedulers:
        each.join()
    assert progress(job) == ("COMPLETED", {"SUCCEEDED": 60})
    assert AuditEntry.objects.filter(action="pause").count() == 60


def test_revoking_a_key_halts_its_jobs(provider, engine):
    provider.failed(2)
    made = api_keys.create(ADMIN, "script", "operator")
    job = submit("retry", api_keys.authenticate(made.token))
    api_keys.revoke(ADMIN, made.access_key_id)
    run_jobs(engine, 1)
    assert progress(job) == ("HALTED", {"PENDING": 2})


def test_a_limited_operator_selects_and_sees_only_their_functions(provider, engine):
    provider.failed(1)
    engine.start("sleep")
    limited = Principal("limited", "operator", frozenset({"pay"}))
    own, everything = submit("mark_handled", limited), submit("mark_handled")
    assert (own.total, everything.total, list(bulk.listed(limited))) == (1, 2, [own])
    with pytest.raises(NotFound):
        bulk.cancel(limited, everything.id)


def test_a_dry_run_only_counts(provider, engine):
    run = engine.start("sleep")
    job = submit("stop", dry_run=True, parameters={"Qualifier": "1"})
    run_jobs(engine, 1)
    assert (progress(job), job.total, run.status) == (("COMPLETED", {}), 1, "RUNNING")


def test_an_empty_selection_completes(engine):
    job = bulk.submit(ADMIN, "stop", Execution.objects.none())
    run_jobs(engine, 1)
    assert progress(job) == ("COMPLETED", {})


@pytest.mark.parametrize("pace", [{"rate": 0}, {"rate": float("nan")}, {"trial": 0}, {"at_once": 10**12}])
def test_a_pace_out_of_range_is_refused(pace):
    with pytest.raises(Invalid):
        bulk.Pace(**pace)


def test_drafts_and_old_jobs_are_removed(provider, engine):
    engine.start("sleep")
    draft, done = bulk.draft(ADMIN, "stop", Execution.objects.all()), submit("pause")
    run_jobs(engine, 1)
    clock.advance(3 * 3600)
    with pytest.raises(Conflict, match="over an hour old"):
        bulk.start(ADMIN, draft.id)
    assert (bulk_jobs.remove_old(), bulk_jobs.remove_old(), list(Job.objects.all())) == (True, False, [done])
    clock.advance(90 * 86400)
    assert (bulk_jobs.remove_old(), JobItem.objects.count()) == (True, 0)
