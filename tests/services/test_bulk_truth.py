"""A job acts only on what was selected, says what it did, and is not held up by one bad item."""

from dataclasses import replace

import pytest
from django.db import OperationalError, connection

from executions.auth import api_keys
from executions.database import clock
from executions.models import AuditEntry, Execution
from executions.scheduler import bulk_jobs
from executions.services import actions, bulk
from tests.services.payments import progress, submit
from tests.support import dialogs
from tests.support.browser import signed_in
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN

pytestmark = pytest.mark.usefixtures("provider")


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    "fail",
    [raising(RecursionError()), raising(OperationalError("too big")), lambda: connection.connection.close()],
    ids=["a bug", "like an outage", "loses its connection"],
)
def test_an_item_that_keeps_raising_is_set_aside_and_starves_nothing(engine, monkeypatch, fail):
    bad, good, other = (engine.start("sleep") for _ in range(3))

    def pause(who, execution_id, reason):
        actions.pause(who, execution_id, reason)
        if execution_id == bad.id:
            fail()

    monkeypatch.setitem(bulk.ACTIONS, "pause", replace(bulk.ACTIONS["pause"], run=pause))
    first = bulk.submit(ADMIN, "pause", Execution.objects.exclude(id=other.id))
    later = bulk.submit(ADMIN, "stop", Execution.objects.filter(id=other.id))
    bulk_jobs.work()
    assert (progress(first), progress(later)[0]) == (("RUNNING", {"PENDING": 2}), "COMPLETED")
    run_jobs(engine, 4)
    assert progress(first) == ("COMPLETED", {"SET_ASIDE": 1, "SUCCEEDED": 1})
    assert (bad.status, good.status) == ("RUNNING", "PAUSED")


def test_a_real_outage_counts_against_no_item(engine, monkeypatch):
    run, job, down = engine.start("sleep"), submit("pause"), []

    def pause(*_):
        down.append(True)
        raise OperationalError

    def refuse_while_down(execute, *arguments):
        if down:
            raise OperationalError
        return execute(*arguments)

    monkeypatch.setattr(bulk_jobs, "_TIDY_SECONDS", float("inf"))
    with monkeypatch.context() as patch, connection.execute_wrapper(refuse_while_down):
        patch.setitem(bulk.ACTIONS, "pause", replace(bulk.ACTIONS["pause"], run=pause))
        for _ in range(5):
            bulk_jobs.work()
            assert down.pop()
            clock.advance(2)
    assert job.items.get().errors == 0
    run_jobs(engine, 1)
    assert run.status == "PAUSED"


def test_a_job_that_skipped_everything_says_so(provider, engine):
    (run,) = provider.failed(1)
    job = submit("retry")
    actions.mark_handled(ADMIN, run.id)
    run_jobs(engine, 1)
    client = signed_in()
    listed, page = client.get("/jobs/").text, client.get(f"/jobs/{job.id}/").text
    assert "1 of 1, 1 skipped" in listed
    assert "1 of 1 was skipped" in page
    assert all("All skipped" in text and "Completed" not in text for text in (listed, page))


def test_a_halted_job_ends_once_none_of_the_rest_needs_it(provider, engine):
    runs = provider.failed(4)
    job = submit("retry", pace=bulk.Pace(at_once=1, halt_after=2))
    run_jobs(engine, 3)
    provider.up, client = True, signed_in()
    actions.retry(ADMIN, runs[2].id)
    run_jobs(engine, 4)
    assert (progress(job)[0], str(job.id) in client.get("/").text) == ("HALTED", True)
    actions.mark_handled(ADMIN, runs[3].id)
    run_jobs(engine, 4)
    assert (progress(job), job.halt_reason) == (("COMPLETED", {"FAILED": 2, "SKIPPED": 2}), "")
    assert str(job.id) not in client.get("/").text


def test_a_wake_does_not_end_a_wait_that_began_after_the_selection(engine):
    engine.function(
        lambda event, context: [context.wait(10), context.wait(30 * 86400)], name="nap", execution_timeout=10**7
    )
    run = engine.start("nap")
    job = bulk.draft(ADMIN, "wake", Execution.objects.all())
    engine.advance(11)
    bulk.start(ADMIN, job.id)
    run_jobs(engine, 1)
    assert (progress(job), run.status) == (("COMPLETED", {"SKIPPED": 1}), "RUNNING")


def test_a_confirmation_is_refused_with_a_fresh_preview_if_what_it_named_has_changed(engine):
    gone, left = engine.start("sleep", name="gone"), engine.start("sleep", name="left")
    job, client = bulk.draft(ADMIN, "stop", Execution.objects.all()), signed_in()
    preview = client.get(f"/jobs/{job.id}/confirm/")
    actions.stop(ADMIN, gone.id)
    fresh = dialogs.submit(client, preview)
    assert (fresh.status_code, "Stop 1 execution" in fresh.text, "<code>gone" in fresh.text) == (409, True, False)
    assert dialogs.submit(client, fresh).status_code == 302
    run_jobs(engine, 1)
    assert (progress(job), left.status) == (("COMPLETED", {"SUCCEEDED": 1}), "STOPPED")


def test_a_go_ahead_for_a_trial_does_not_continue_a_later_halt(provider, engine):
    provider.failed(5)
    job, client = submit("retry", pace=bulk.Pace(trial=1, at_once=1, halt_after=2)), signed_in()
    run_jobs(engine, 2)
    opened = client.get(f"/jobs/{job.id}/continue/")
    bulk.proceed(ADMIN, job.id)
    run_jobs(engine, 3)
    fresh = dialogs.submit(client, opened)
    assert (fresh.status_code, "2 of the last 2 failed" in fresh.text, progress(job)[0]) == (409, True, "HALTED")
    assert (dialogs.submit(client, fresh).status_code, progress(job)[0]) == (302, "RUNNING")


def test_each_item_is_audited_with_the_api_key_that_gave_the_go_ahead(engine):
    engine.start("sleep")
    made = api_keys.create(ADMIN, "script", "operator")
    submit("stop", api_keys.authenticate(made.token))
    run_jobs(engine, 1)
    assert AuditEntry.objects.get(action="stop").access_key_id == made.access_key_id
