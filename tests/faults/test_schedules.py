"""No tick is lost or doubled."""

import json
import random
import signal
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import pytest
from django.db import OperationalError

from durable_admin import Cron
from executions.database import clock
from executions.engine import store
from executions.models import AuditEntry, Execution, Process
from executions.models.schedule import Schedule, Tick
from executions.schedules import rows, ticks
from executions.services import actions, schedules
from tests.schedules.world import World
from tests.support.runs import ADMIN
from tests.support.threads import in_thread
from tests.support.waiting import eventually

APP = """
from durable_admin import Every, durable_function

@durable_function(schedule={schedule})
def pulse(event, context):
    return event["time"]
"""


def started_times():
    """From the audit trail, which is written with each execution and outlives it."""
    starts = AuditEntry.objects.filter(action="start").values_list("details", flat=True)
    return sorted(datetime.fromisoformat(details["tick"]) for details in starts)


def accounted_for(pace):
    """How often the clock's records name each time."""
    times = Counter()
    for tick in Tick.objects.filter(cause="clock"):
        times.update(tick.at + pace * number for number in range(tick.count))
    return times


def every(pace, first, last):
    return [first + pace * number for number in range((last - first) // pace + 1)]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_each_tick_is_accounted_for_and_none_runs_twice(engine, monkeypatch, seed):
    world, chance, hour = World(engine), random.Random(seed), timedelta(hours=1)
    overlap = ["skip", "queue", "allow"][seed % 3]
    spellings = [Cron(text, overlap=overlap) for text in ("0 * * * *", "@hourly", "every hour")]
    world.worker(slow=spellings[0])
    (schedule,) = world.schedules
    first = schedule.next_at

    def crash_before_the_commit():
        def die(schedule):
            raise OperationalError("killed")

        with monkeypatch.context() as patch, suppress(OperationalError):
            patch.setattr(rows, "save", die)
            ticks.work()

    def schedulers_race():
        for scheduler in [in_thread(ticks.work) for _ in range(3)]:
            scheduler.result(60)

    def backfill():
        since = clock.now() - hour * chance.randrange(8)
        schedules.backfill(ADMIN, schedule.id, since, since + hour * chance.randrange(3))

    def purge():
        for ended in Execution.objects.filter(ended_at__isnull=False):
            actions.delete(ADMIN, ended.id)

    def lose_a_worker():
        Process.objects.filter(id__in=list(Process.objects.order_by("id").values_list("id", flat=True)[:1])).delete()

    def deploy():
        world.worker(slow=chance.choice(spellings))

    for _ in range(60):
        world.jump(minutes=chance.choice([0, 0, 20, 60, 200]))
        steps = [crash_before_the_commit, schedulers_race, schedulers_race, engine.settle, engine.settle]
        chance.choice([*steps, backfill, purge, lose_a_worker, deploy, deploy])()
        assert overlap == "allow" or Execution.objects.filter(ended_at=None).count() <= 1
    deploy()
    world.scheduler()

    started = started_times()
    assert (
        started == sorted(set(started)) == sorted(Tick.objects.filter(outcome="STARTED").values_list("at", flat=True))
    )
    accounted = accounted_for(hour)
    backfilled = set(Tick.objects.filter(cause="backfill").values_list("at", flat=True))
    assert set(accounted.values()) == {1}
    assert set(every(hour, first, clock.now())) - backfilled <= accounted.keys()


@pytest.mark.slow
def test_schedulers_are_killed_and_frozen_and_workers_replaced(launch, tmp_path):
    def worker(name, schedule):
        (tmp_path / f"{name}.py").write_text(APP.format(schedule=schedule))
        return launch("worker", f"--functions={tmp_path / name}.py")

    def more_ticks(count):
        wanted = Execution.objects.count() + count
        eventually(lambda: Execution.objects.count() >= wanted, what="more ticks")

    running = [launch("scheduler", wait=False) for _ in range(3)]
    for scheduler in running:
        scheduler.ready()
    old = worker("first", "Every(1, overlap='allow')")
    for _ in range(3):
        more_ticks(2)
        running.pop(0).kill()
        running.append(launch("scheduler"))
    new = worker("second", "Every(1, overlap='allow')")
    old.kill()
    if launch.environment["DATABASE_URL"].startswith("postgres"):  # on SQLite a frozen writer stops every other
        running[0].process.send_signal(signal.SIGSTOP)
        more_ticks(3)
        running[0].process.send_signal(signal.SIGCONT)
    more_ticks(2)

    worker("third", "None")
    eventually(lambda: Schedule.objects.get().removed, what="the schedule to be removed")
    assert new.stop() == 0

    executions = list(Execution.objects.all())
    ran = sorted(datetime.fromisoformat(json.loads(store.first_event(row).payload)["time"]) for row in executions)
    second = timedelta(seconds=1)
    assert ran == started_times() == sorted(set(ran))
    assert accounted_for(second) == Counter(every(second, Tick.objects.earliest("at").at, ran[-1]))
    # A machine that stalls for long enough makes real downtime. Nothing else may keep a tick from running.
    for tick in Tick.objects.exclude(at__in=ran):
        assert (tick.outcome, tick.recorded_at - tick.at > ticks.DOWNTIME) == ("MISSED", True)
    assert Schedule.objects.get().due_at is None
