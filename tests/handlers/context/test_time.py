"""`context.now()` and `wait_until`."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from executions.database import clock
from executions.services import actions
from tests.support.runs import ADMIN

DAY = timedelta(days=1)
MOMENT = timedelta(milliseconds=1)


def test_now_is_recorded_and_follows_the_clock(engine):
    seen = []

    @engine.function(execution_timeout=3 * DAY)
    def flow(event, context):
        seen.append(before := context.now())
        context.wait(DAY)
        return (context.now() - before).days

    run = engine.complete("flow")
    assert (run.result, len(seen), len(set(seen)), seen[0].tzinfo) == (1, 2, 1, UTC)
    assert [(row.type, row.sub_type) for row in run.operations] == [("STEP", "Now"), ("WAIT", "Wait"), ("STEP", "Now")]


@pytest.fixture
def alarm(engine):
    """Starts an execution that waits until this moment, and is replayed once more after it."""

    @engine.function(execution_timeout=9 * DAY)
    def alarm(event, context):
        context.wait_until(datetime.fromisoformat(event).astimezone(ZoneInfo("Asia/Kathmandu")), name="alarm")
        rang = context.now()
        context.wait(1)
        return rang.isoformat()

    return lambda moment: engine.start("alarm", moment.isoformat())


def test_wait_until_is_due_at_that_very_time(engine, alarm):
    run = alarm(moment := clock.now() + DAY + timedelta(seconds=0.25))
    assert abs(run.operation("alarm").due_at - moment) < MOMENT
    engine.run(run.id)
    assert moment <= datetime.fromisoformat(run.result) < moment + DAY / 24


@pytest.mark.parametrize("ago", [MOMENT, 4000 * DAY])
def test_a_time_that_has_passed_is_recorded_without_suspending(engine, alarm, ago):
    run = alarm(clock.now() - ago)
    assert run.history[1:5] == ["WaitStarted", "WaitSucceeded", "StepStarted", "StepSucceeded"]
    assert run.history.count("InvocationCompleted") == 1
    engine.run(run.id)
    assert run.status == "SUCCEEDED"


@pytest.mark.parametrize(("paused_days", "rings_after_days"), [(1, 2), (3, 3)])
def test_a_pause_does_not_move_the_time(engine, alarm, paused_days, rings_after_days):
    run = alarm((began := clock.now()) + 2 * DAY)
    actions.pause(ADMIN, run.id, pause_deadline=True)
    engine.advance(paused_days * DAY.total_seconds())
    assert run.operation("now") is None
    actions.resume(ADMIN, run.id)
    engine.run(run.id)
    assert (datetime.fromisoformat(run.result) - began).days == rings_after_days


@pytest.mark.parametrize(
    ("moment", "said"),
    [
        (datetime.fromisoformat("2040-01-01T09:00"), "needs a time zone"),
        (date(2040, 1, 1), "not a date"),
        ("9:00", "str"),
    ],
)
def test_a_time_without_a_zone_is_refused(engine, moment, said):
    engine.function(lambda event, context: context.wait_until(moment), name="flow")
    run = engine.start("flow")
    assert (said in run.error["ErrorMessage"], run.operations) == (True, [])
