"""Schedules that are declared in code follow the live workers."""

import pytest

from durable_admin import Cron, Every
from executions.errors import Conflict
from executions.models.schedule import Schedule
from executions.schedules import ticks
from executions.services import schedules
from tests.schedules.world import utc
from tests.support.runs import ADMIN

HOURLY, NIGHTLY = Cron("0 * * * *"), Cron("0 2 * * *")


def crons(world):
    world.scheduler()
    return [schedule.cron for schedule in world.schedules]


def an_hour_later(world):
    world.jump(hours=1)
    world.scheduler()
    world.engine.settle()


def test_a_removed_schedule_stops_and_a_rollback_brings_it_back_with_its_pause(world):
    world.worker(report=[HOURLY, NIGHTLY])
    hourly, nightly = world.schedules
    schedules.pause(ADMIN, nightly.id)
    an_hour_later(world)

    new = world.worker(report=None)
    an_hour_later(world)
    assert (crons(world), world.ran) == ([], ["01:00"])

    new.delete()
    world.scheduler()
    an_hour_later(world)
    assert world.schedules == [hourly, nightly]
    assert world.outcomes == [("01:00", "STARTED"), ("03:00", "STARTED")]


def test_an_old_worker_that_restarts_during_a_deploy_changes_nothing(world):
    world.worker(report=NIGHTLY)
    world.worker(report=HOURLY)
    world.worker(report=NIGHTLY)
    assert crons(world) == ["0 * * * *"]


def test_the_highest_version_decides(world):
    world.worker("10", report=None)
    world.worker("9", report=HOURLY)
    assert crons(world) == []


def test_no_tick_and_no_queue_is_lost_while_only_older_workers_are_alive(world):
    world.worker("1", report=None)
    newer = world.worker("2", report=HOURLY)
    (schedule,) = world.schedules
    world.jump_to("2040-01-02 00:59:00")
    schedules.backfill(ADMIN, schedule.id, utc("2040-01-01 20:00"), utc("2040-01-01 20:00"))

    newer.delete()
    world.scheduler()
    world.jump(minutes=3)
    assert (crons(world), world.ran) == ([], [])

    world.worker("2", report=HOURLY)
    world.passes(minutes=1)
    assert sorted(world.ran) == ["01:00", "20:00"]


def test_a_schedule_that_returns_much_later_does_not_run_its_old_queue(world):
    world.worker(report=HOURLY)
    schedules.backfill(ADMIN, world.schedules[0].id, utc("2040-01-01 20:00"), utc("2040-01-01 20:00"))
    newer = world.worker(report=None)
    an_hour_later(world)
    newer.delete()
    world.scheduler()
    assert (crons(world), world.outcomes) == (["0 * * * *"], [])


def test_a_schedule_whose_input_would_be_refused_is_warned_of_at_the_deploy_and_at_each_tick(world, caplog):
    world.engine.function(lambda event, context: None, name="sync", concurrency_key="tenant", max_per_key=1)
    world.worker(sync=[HOURLY, Cron("0 2 * * *", input={"tenant": "acme"})])
    world.scheduler()
    (warning,) = caplog.messages
    assert "'0 * * * *' of sync will start nothing" in warning
    assert "no concurrency key" in warning
    assert world.inputs == []

    an_hour_later(world)
    assert "sync refused the start for 2040-01-02T01:00:00Z" in caplog.messages[-1]


def test_a_worker_with_other_functions_removes_nothing(world):
    world.worker(report=HOURLY)
    world.worker(slow=None)
    an_hour_later(world)
    assert world.ran == ["01:00"]


def test_ticks_wait_for_a_worker_and_a_deleted_function_never_runs(world):
    world.worker(report=HOURLY, slow=HOURLY).delete()
    for _ in range(3):
        an_hour_later(world)
    assert world.ran == []

    world.worker(report=HOURLY)
    world.scheduler()
    assert world.outcomes == [("01:00", "MISSED"), ("03:00", "STARTED")]

    report, slow = (Schedule.objects.get(function=name) for name in ("report", "slow"))
    schedules.delete(ADMIN, slow.id)
    with pytest.raises(Conflict, match="declared in the function's code"):
        schedules.delete(ADMIN, report.id)
    with pytest.raises(Conflict, match="Change it there"):
        schedules.edit(ADMIN, report.id, {"cron": "@daily"})
    assert world.schedules == [report]


def test_a_scheduler_that_is_up_before_the_workers_does_not_run_what_their_code_has_dropped(world):
    world.worker(report=HOURLY).delete()
    world.jump(hours=1)
    ticks.work()
    world.worker(report=None)
    world.scheduler()
    assert world.ran == []


@pytest.mark.parametrize(
    ("before", "after", "paused"),
    [
        (NIGHTLY, Cron("0 3 * * *"), ["0 3 * * *"]),
        (NIGHTLY, Cron("0 2 * * *", name="nightly"), ["0 2 * * *"]),
        ([NIGHTLY, HOURLY], [Every(60), HOURLY, NIGHTLY], ["0 2 * * *"]),
        ([NIGHTLY, HOURLY], [HOURLY], []),
        ([NIGHTLY, HOURLY], [HOURLY, Cron("0 2 * * *", input=1)], ["0 2 * * *"]),
        (Cron("@daily", name="a"), [Cron("@daily", name="b"), Cron("@weekly", name="a")], ["@weekly"]),
    ],
)
def test_a_pause_stays_with_its_schedule_through_an_edit(world, before, after, paused):
    world.worker(report=before)
    schedules.pause(ADMIN, world.schedules[0].id)
    world.worker(report=after)
    assert [schedule.cron for schedule in world.schedules if schedule.paused_at] == paused
    assert len(world.schedules) == len(after if isinstance(after, list) else [after])


def test_a_deploy_leaves_alone_what_was_made_on_the_dashboard(world):
    made = world.make()
    world.worker(report=None)
    an_hour_later(world)
    assert (world.schedules, world.ran) == ([made], ["01:00"])
