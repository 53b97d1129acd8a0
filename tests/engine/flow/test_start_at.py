from datetime import UTC, datetime, timedelta

import pytest

from executions.database import clock
from executions.errors import Invalid
from executions.services import actions
from executions.services.bulk import function_pause
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.runs import ADMIN, Run

DAY = 86400


@pytest.fixture
def delayed(engine):
    engine.function(lambda event, context: context.wait(60), name="job", execution_timeout=600)
    return engine.start("job", start_at=clock.now() + timedelta(days=1))


def test_it_starts_at_its_time_and_its_deadline_counts_from_then(engine, delayed):
    assert delayed.row.deadline - delayed.row.start_at == timedelta(seconds=600)
    engine.advance(DAY - 60)
    assert (delayed.status, delayed.row.invocations) == ("RUNNING", 0)
    engine.advance(150)
    assert delayed.status == "SUCCEEDED"


def test_wake_starts_it_now_with_its_whole_deadline_and_no_more(engine, delayed):
    client = signed_in("operator")
    assert "Wake now" in client.get(f"/executions/{delayed.id}/").text
    dialog = client.get(f"/executions/{delayed.id}/wake/")
    assert "It was to start" in dialog.text
    submit(client, dialog)
    engine.settle()
    assert delayed.row.waiting_for == "timer"
    assert delayed.row.deadline - delayed.row.start_at == timedelta(seconds=600)
    assert delayed.row.start_at <= clock.now()


def test_a_pause_and_resume_neither_start_it_nor_move_its_deadline(engine, delayed):
    deadline = delayed.row.deadline
    actions.pause(ADMIN, delayed.id, pause_deadline=True)
    engine.advance(3600)
    actions.resume(ADMIN, delayed.id)
    engine.settle()
    assert (delayed.row.deadline, delayed.row.invocations) == (deadline, 0)


def test_its_functions_pause_holds_it_when_its_time_comes(engine, delayed):
    function_pause.pause_function(ADMIN, "job")
    engine.advance(2 * DAY)
    assert (delayed.status, delayed.row.paused_by_function, delayed.row.invocations) == ("PAUSED", True, 0)
    actions.resume(ADMIN, delayed.id)
    assert engine.run(delayed.id).status == "SUCCEEDED"


def test_a_retry_before_its_time_runs_it_now(engine, delayed):
    actions.stop(ADMIN, delayed.id)
    engine.retry(delayed)
    assert (delayed.status, delayed.row.start_at) == ("SUCCEEDED", None)


def test_it_takes_no_slot_until_its_time_and_then_queues(engine, imports):
    imports.declare(max_per_key=1)
    later = imports.start("later", start_at=clock.now() + timedelta(seconds=100))
    now = imports.start("now")
    engine.advance(200)
    assert (imports.begun, later.row.waiting_for) == (["now"], "slot")
    engine.answer(now)
    assert later.row.deadline - later.row.admitted_at == timedelta(seconds=600)


def test_a_time_that_has_passed_starts_it_at_once_with_its_whole_deadline(engine, delayed):
    assert engine.complete("job", start_at="2001-01-01T00:00Z").status == "SUCCEEDED"


@pytest.mark.parametrize("typed", ["2099-03-31T07:00:00Z", " 2099-03-31 09:00+02:00\r\n", "2099-03-31t07:00 utc"])
def test_spellings_of_a_time(delayed, typed):
    assert Run.start("job", start_at=typed).row.start_at == datetime(2099, 3, 31, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        (datetime.fromisoformat("2099-03-31T09:00"), "no time zone"),
        ("2099-03-31", "no time zone"),
        ("03/04/2099 09:00", "not a time"),
        ("9999-12-31T23:59-05:00", "at most 100 years"),
    ],
)
def test_a_time_that_is_unclear_is_refused(delayed, typed, problem):
    with pytest.raises(Invalid, match=problem):
        Run.start("job", start_at=typed)
