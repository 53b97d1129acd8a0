"""Schedules on the in-process engine, with rows that stand in for workers."""

import json
from datetime import UTC, datetime, timedelta

from executions.database import clock
from executions.engine import store
from executions.functions import registry
from executions.models import Execution, Process
from executions.models.schedule import Schedule, Tick
from executions.schedules import deployed, ticks
from executions.services import schedules
from tests.support.runs import ADMIN


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class World:
    """It begins on Monday 2 January 2040 at 00:00:30 UTC. `report` ends at once, and `slow` takes 150 minutes."""

    def __init__(self, engine):
        self.engine = engine
        engine.function(lambda event, context: event, name="report", search=["customer"])
        engine.function(lambda event, context: context.wait(150 * 60), name="slow")
        self.jump_to("2040-01-02 00:00:30")

    def jump_to(self, moment):
        """As after downtime: nothing has run meanwhile."""
        clock.advance(((utc(moment) if isinstance(moment, str) else moment) - clock.now()).total_seconds())
        Process.objects.update(seen_at=clock.now())

    def jump(self, **length):
        self.jump_to(clock.now() + timedelta(**length))

    def passes(self, **length):
        """With a scheduler and a worker at work throughout."""
        self.engine.runs_schedules = True
        self.engine.advance(timedelta(**length).total_seconds())
        self.engine.runs_schedules = False
        Process.objects.update(seen_at=clock.now())

    def scheduler(self):
        """What a scheduler's two periodic tasks do now."""
        deployed.follow_workers()
        while ticks.work():
            pass

    def make(self, cron="0 * * * *", function="report", **options):
        return schedules.create(ADMIN, function, {"cron": cron, **options})

    def worker(self, version="$LATEST", **functions):
        """`worker(report=Cron(…), slow=None)` starts one that has those functions, with those schedules."""
        now = clock.now()
        declared = {f"{name}:{version}": registry.declare(name, schedule=s).schedule for name, s in functions.items()}
        row = Process.objects.create(
            id=str(Execution.new_id(now)),
            role="worker",
            pid=1,
            started_at=now,
            seen_at=now,
            functions=list(declared),
            schedules=declared,
        )
        deployed.follow_workers()
        return row

    @property
    def schedules(self):
        return list(Schedule.objects.filter(removed=False).order_by("id"))

    @property
    def inputs(self):
        return [json.loads(store.first_event(row).payload) for row in Execution.objects.order_by("id")]

    @property
    def ran(self):
        """The hour and minute of each execution's tick, in the order that they started."""
        return [event["time"][11:16] for event in self.inputs]

    @property
    def outcomes(self):
        return [(f"{tick.at:%H:%M}", tick.outcome) for tick in Tick.objects.order_by("at", "id")]
