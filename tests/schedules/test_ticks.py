from dataclasses import dataclass

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from executions import limits
from executions.database import sql
from executions.errors import Conflict, Invalid
from executions.models import AuditEntry, Execution
from executions.models.schedule import Schedule, Tick
from executions.presenters.schedules import ShownSchedule
from executions.schedules import history, ticks
from executions.services import actions, schedules
from tests.schedules.world import utc
from tests.support.database import note_statements
from tests.support.runs import ADMIN


def backfill(schedule, since, until):
    return schedules.backfill(ADMIN, schedule.id, utc(f"2040-01-{since}"), utc(f"2040-01-{until}"))


def test_each_tick_starts_one_execution_with_its_time_or_the_schedules_input(world):
    world.make("0 * * * *")
    world.make("30 1 * * *", input='{"amount": 0.10}', name="fees")
    world.passes(hours=2)

    assert world.inputs == [{"time": "2040-01-02T01:00:00Z"}, {"amount": 0.1}, {"time": "2040-01-02T02:00:00Z"}]
    assert Execution.objects.filter(name__startswith="fees-20400102T013000Z").exists()
    assert set(AuditEntry.objects.filter(action="start").values_list("actor", flat=True)) == {"system:schedule"}


def test_after_downtime_the_latest_tick_runs_and_the_others_are_counted(world):
    schedule = world.make()
    world.jump(hours=5, minutes=20)
    world.scheduler()

    assert world.ran == ["05:00"]
    missed = Tick.objects.get(outcome="MISSED")
    assert (missed.count, missed.at.hour, missed.until.hour) == (4, 1, 4)
    assert ShownSchedule(ADMIN, schedules.get(ADMIN, schedule.id)).missed == 4


def test_a_scheduler_that_is_a_few_seconds_late_misses_nothing(world):
    world.make("every second", overlap="allow")
    world.jump(seconds=5)
    world.scheduler()
    assert Execution.objects.count() >= 5
    assert {outcome for _, outcome in world.outcomes} == {"STARTED"}


def test_counting_a_long_downtime_is_bounded(world, monkeypatch):
    monkeypatch.setattr(ticks, "MOST_COUNTED", 50)
    schedule = world.make("* * * * *")
    world.jump_to("2045-06-07 08:09:30")
    world.scheduler()
    assert world.inputs == [{"time": "2045-06-07T08:09:00Z"}]
    assert ShownSchedule(ADMIN, schedule).recent[0].look[0] == "50+ missed"


@pytest.mark.parametrize(
    ("overlap", "ran", "others"),
    [
        ("skip", ["01:00", "04:00"], [("02:00", "SKIPPED"), ("03:00", "SKIPPED")]),
        ("queue", ["01:00", "02:00"], [("03:00", "QUEUED"), ("04:00", "QUEUED")]),
        ("allow", ["01:00", "02:00", "03:00", "04:00"], []),
    ],
)
def test_overlap(world, overlap, ran, others):
    world.make(function="slow", overlap=overlap)
    world.passes(hours=4)
    assert world.ran == ran
    assert [each for each in world.outcomes if each[1] != "STARTED"] == others
    assert Execution.objects.filter(ended_at=None).count() == (3 if overlap == "allow" else 1)


def test_a_run_that_continues_as_new_is_still_going(world):
    @world.engine.function
    def chain(event, context):
        if "time" in event:
            context.continue_as_new({})
        context.wait(90 * 60)

    world.make(function="chain")
    world.passes(hours=3)
    assert world.outcomes == [("01:00", "STARTED"), ("02:00", "SKIPPED"), ("03:00", "STARTED")]


@dataclass
class Fee:
    cents: int


def test_an_input_that_the_function_would_not_take_is_refused_at_once(world):
    @world.engine.function
    def charge(event: Fee, context):
        return event.cents

    schedule = world.make(function="charge", input='{"cents": 5}')
    with pytest.raises(Invalid, match="cents"):
        schedules.edit(ADMIN, schedule.id, {"input": '{"cents": "five"}'})
    world.passes(hours=1)
    assert world.inputs == [{"cents": 5}]


def test_a_full_queue_skips(world, monkeypatch):
    monkeypatch.setattr(limits, "SCHEDULE_QUEUE", 1)
    schedule = world.make(function="slow", overlap="queue")
    world.passes(hours=3)
    assert world.outcomes == [("01:00", "STARTED"), ("02:00", "QUEUED"), ("03:00", "SKIPPED")]
    with pytest.raises(Conflict, match="queued already"):
        backfill(schedule, "01 00:00", "01 00:00")
    with pytest.raises(Invalid, match="over 1 ticks"):
        backfill(schedule, "01 00:00", "01 01:00")


def test_a_pause_holds_ticks_and_the_queue_but_not_what_is_asked_for_during_it(world):
    schedule = world.make(function="slow", overlap="queue")
    world.passes(hours=2)
    schedules.pause(ADMIN, schedule.id)
    world.passes(hours=3, minutes=10)
    assert world.ran == ["01:00"]

    schedules.run_now(ADMIN, schedule.id)
    backfill(schedule, "02 04:00", "02 04:00")
    world.passes(hours=6)
    assert world.ran == ["01:00", "05:10", "04:00"]

    schedules.resume(ADMIN, schedule.id)
    world.passes(hours=1)
    assert world.ran[3:] == ["02:00"]
    assert [each for each in world.outcomes if each[1] != "STARTED"] == [("12:00", "QUEUED")]


def test_a_backfill_never_repeats_a_tick_even_after_its_execution_has_gone(world):
    schedule = world.make()
    world.passes(hours=2)
    world.jump(hours=3)
    world.passes(seconds=1)
    for execution in Execution.objects.all():
        actions.delete(ADMIN, execution.id)

    planned = backfill(schedule, "02 00:00", "03 00:00")
    assert ([tick.hour for tick in planned.ticks], planned.already_ran) == ([0, 3, 4], 3)
    assert backfill(schedule, "02 00:00", "03 00:00").ticks == []
    world.passes(seconds=1)
    assert world.ran == ["00:00", "03:00", "04:00"]


def test_a_tick_that_a_backfill_took_first_is_not_run_again(world):
    schedule = world.make()
    world.jump(hours=1)
    backfill(schedule, "02 01:00", "02 01:00")
    world.passes(seconds=1)
    assert world.outcomes == [("01:00", "STARTED")]


def test_a_backfill_runs_one_at_a_time_and_costs_no_present_tick(world):
    schedule = world.make("0 1 * * *", function="slow")
    schedules.backfill(ADMIN, schedule.id, utc("2039-12-30"), utc("2040-01-02"))
    world.passes(hours=2)
    assert Execution.objects.count() == 1
    world.passes(hours=8)
    assert [event["time"][5:10] for event in world.inputs] == ["12-30", "01-02", "12-31", "01-01"]


def test_an_edit_keeps_a_tick_that_is_owed_and_repeats_none(world):
    schedule = world.make()
    world.jump_to("2040-01-02 01:00:01")
    schedules.edit(ADMIN, schedule.id, {"cron": "*/30 * * * *"})
    world.passes(seconds=1)
    schedules.edit(ADMIN, schedule.id, {"cron": "0 * * * *"})
    world.passes(hours=1)
    assert world.ran == ["01:00", "02:00"]


def test_a_start_that_is_refused_is_shown_and_the_schedule_goes_on(world):
    world.engine.function(lambda event, context: None, name="bill", idempotency_key="day")
    with pytest.raises(Invalid, match="idempotency key 'day'"):
        world.make(function="bill")
    schedule = world.make(function="bill", input='{"day": 1}')
    assert not Execution.objects.exists()
    world.passes(hours=2)
    world.engine.function(lambda event, context: None, name="bill", idempotency_key="month")
    world.passes(hours=1)

    details = [shown.detail for shown in ShownSchedule(ADMIN, schedule).recent]
    assert [outcome for _, outcome in world.outcomes] == ["STARTED", "REFUSED", "REFUSED"]
    assert "same idempotency key" in details[1]
    assert "'month'" in details[2]


def test_a_broken_schedule_holds_up_no_other(world, caplog):
    broken = world.make()
    world.make()
    Schedule.objects.filter(id=broken.id).update(tz="Atlantis/Lost")
    world.jump(hours=1)
    world.scheduler()
    world.scheduler()
    assert world.ran == ["01:00"]
    assert caplog.text.count("Could not run the schedule") == 1


def test_outcomes_outlive_their_executions_and_old_ticks_are_never_backfilled(world, monkeypatch):
    monkeypatch.setattr(limits, "SCHEDULE_HISTORY", 2)
    schedule = world.make()
    world.passes(hours=4)
    history.tidy()
    world.jump(days=20)

    recent = history.recent(schedules.get(ADMIN, schedule.id))
    assert [(result.status, result.execution_id) for result in recent] == [("SUCCEEDED", None)] * 2
    with pytest.raises(Invalid, match="no longer known which ticks ran up to 2040-01-02 02:00"):
        backfill(schedule, "02 02:00", "02 05:00")
    assert [tick.hour for tick in backfill(schedule, "02 03:00", "02 05:00").ticks] == [5]


def test_an_idle_scheduler_only_reads(world, monkeypatch):
    for _ in range(3):
        world.make(function="slow", overlap="queue")

    def statements():
        with monkeypatch.context() as patch, CaptureQueriesContext(connection) as captured:
            ours = note_statements(patch)
            assert not ticks.work()
        # On PostgreSQL, `sql.run` goes around Django's cursors.
        return [text.split()[0] for text in [query["sql"] for query in captured] + ours * sql.is_postgres()]

    assert statements() == ["SELECT"]
    world.passes(hours=2)
    assert Tick.objects.filter(outcome="QUEUED").count() == 3
    assert statements() == ["SELECT", "SELECT"]
