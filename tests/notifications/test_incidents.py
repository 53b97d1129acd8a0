from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from durable_admin import Cron
from executions.database import clock
from executions.models import Process
from executions.models.notice import Incident, Notice
from executions.notifications import incidents
from executions.services import schedules
from tests.notifications.receiver import SECRET, Receiver
from tests.notifications.scheduler import watch
from tests.schedules.world import World
from tests.support.runs import ADMIN, Run


@pytest.fixture
def world(engine):
    return World(engine)


def texts(receiver):
    return [message["text"] for message in receiver.messages()]


def test_no_worker_is_told_once_for_each_time_that_it_lasts(world, add_webhook):
    receiver = add_webhook("ops", functions=["pay"], kinds=["worker.missing"])
    watch(20)
    worker = world.worker(pay=None)
    watch(20)
    assert texts(receiver) == []

    for times in (1, 2):
        worker.delete()
        watch(90)
        assert texts(receiver) == ["No worker is alive"] * times
        worker = world.worker(pay=None)
        watch(5)
    assert not Incident.objects.exists()


def test_a_function_that_no_worker_has(world, add_webhook):
    receiver, other = add_webhook("ops", kinds=["worker.missing"]), add_webhook("other", functions=["fine"])
    world.worker(fine=None)
    Run.start("pay")
    watch(60)
    assert texts(receiver) == ["No live worker has version $LATEST of pay, for 1 execution"]
    assert texts(other) == []


def test_time_in_which_no_scheduler_looked_does_not_count(add_webhook):
    receiver = add_webhook("ops")
    watch(5)
    clock.advance(3600)
    watch(10)
    assert texts(receiver) == []


def test_a_backlog_that_comes_and_goes_is_one_incident(engine, add_webhook, settings):
    settings.DURABLE_PUBLIC_URL = "https://durable.example.com"
    receiver = add_webhook("ops", kinds=["work.overdue"])
    for _ in range(2):
        Run.start("fine"), Run.start("fine")
        watch(50)
        engine.settle()
        watch(5)
    link = "https://durable.example.com/executions/?function=fine&overdue=yes"
    assert texts(receiver) == [f"fine has 2 executions overdue {link}"]

    clock.advance(incidents.OVERDUE_GAP.seconds)
    engine.start("slow")
    watch(110)
    assert [message["data"]["incident"]["function"] for message in receiver.messages()] == ["fine", "slow"]
    assert Incident.objects.get().function == "slow"


def test_several_schedulers_tell_each_incident_once(add_webhook):
    receiver = add_webhook("ops")
    Run.start("fine")

    def look(_):
        incidents.work()
        connection.close()

    with ThreadPoolExecutor(3) as schedulers:
        for _ in range(6):
            clock.advance(12)
            list(schedulers.map(look, range(3)))
    watch(35)  # in case a stall of this machine made them start counting again
    assert sorted(message["type"] for message in receiver.messages()) == ["work.overdue", "worker.missing"]


def test_ticks_missed_in_downtime(world, add_webhook):
    receiver = add_webhook("ops", kinds=["schedule.missed"])
    world.make(name="hourly")
    for hours in (1, 4, 3):
        world.jump(hours=hours)
        world.scheduler()
        world.engine.settle()
        watch(10)
    why = "no scheduler, or no worker with its function, was running"
    assert texts(receiver) == [f"The schedule hourly of report missed {count} ticks: {why}" for count in (3, 2)]


def test_a_schedule_without_a_worker_is_one_incident_until_it_runs(world, add_webhook):
    receiver = add_webhook("ops", kinds=["schedule.missed"])
    world.worker(report=Cron("0 * * * *"))
    Process.objects.all().delete()
    world.scheduler()
    for _ in range(3):
        world.jump(hours=1)
        watch(10)
    world.worker(report=Cron("0 * * * *"))
    world.scheduler()
    watch(10)
    assert [message["data"]["incident"]["reason"] for message in receiver.messages()] == ["no_worker"]
    assert not Incident.objects.exists()


def test_refused_ticks_are_one_incident_which_does_not_quote_the_input(world, add_webhook):
    receiver = add_webhook("ops", kinds=["schedule.missed"], error_text=True)
    world.engine.function(lambda event, context: None, name="once", idempotency_key="who")
    schedule = world.make(function="once", input='{"who": "SECRET"}')
    for _ in range(4):
        world.passes(hours=1)
        watch(5)
    assert texts(receiver) == ["The schedule 0 * * * * of once missed a tick: its function refused the start"]
    assert b"SECRET" not in receiver.requests[0][2]
    schedules.delete(ADMIN, schedule.id)
    watch(5)
    assert not Incident.objects.exists()


def test_the_single_webhook_gets_only_the_kinds_that_it_always_did(settings):
    with Receiver() as receiver:
        settings.DURABLE_WEBHOOK_URL, settings.DURABLE_WEBHOOK_SECRET = receiver.url, SECRET
        Run.start("fine")
        watch(60)
    assert not Notice.objects.exists()
