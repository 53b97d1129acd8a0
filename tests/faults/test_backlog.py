"""More work than workers: order, fairness, limits, and the size of the queue."""

from datetime import timedelta
from itertools import accumulate

import redis
from django.db import transaction

from executions import conf
from executions.broker import sender
from executions.broker.app import queue_name
from executions.database import clock
from executions.engine import due, ending, hints
from executions.models import Event, Execution
from tests.support.runs import Run
from tests.support.waiting import eventually


def queued(function):
    name = queue_name(function, "$LATEST")
    if not conf.broker_url():
        return len(list(conf.data_dir().glob(f"queue/*.{name}.msg")))
    with redis.Redis.from_url(conf.broker_url()) as client:
        return client.llen(name)


def copies_of(run, count):
    """As many more like this unstarted execution, far sooner than by starting them."""
    execution, (event,) = vars(run.row), run.events
    ids = [Execution.new_id(clock.now()) for _ in range(count)]
    values = {name: value for name, value in execution.items() if name != "_state"}
    with transaction.atomic():
        Execution.objects.bulk_create(Execution(**values | {"id": new, "name": str(new)}) for new in ids)
        Event.objects.bulk_create(Event(execution_id=new, number=1, type=event.type, at=event.at) for new in ids)


def test_one_functions_backlog_of_10000_does_not_hold_up_another(worker):
    worker().stop()
    copies_of(Run.start("quick"), 10_000)
    worker("--concurrency=2")
    eventually(Execution.objects.filter(status="SUCCEEDED").exists)

    other = Run.start("countdown", {"n": 0}).ended().row

    overtook = Execution.objects.filter(function="quick", invoked_at__range=(other.started_at, other.invoked_at))
    assert overtook.count() < 100
    assert Execution.objects.filter(function="quick", invocations=0).exists()


def test_a_concurrency_limit_holds_across_workers(worker, ledger):
    for product in [worker("--concurrency=2", wait=False) for _ in range(3)]:
        product.ready()
    runs = [Run.start("limited") for _ in range(20)]
    ledger.await_run("enter", number=2)
    assert Run.start("quick").ended().status == "SUCCEEDED"
    ledger.open("gate")

    assert {run.ended().status for run in runs} == {"SUCCEEDED"}
    changes = [{"enter": 1, "leave": -1}.get(entry["step"], 0) for entry in ledger.entries()]
    assert max(accumulate(changes)) == 2


def test_an_hour_of_overdue_work_keeps_the_queue_small_and_drains_oldest_first(engine):
    order = []

    @engine.function
    def overdue(event, context):
        context.wait(event)
        context.step(lambda: order.append(event))

    seconds = [3600 - number * 25 for number in range(120)]
    for each in seconds:
        engine.start("overdue", each)
    hints.route_to(None)
    clock.advance(3700)
    while due.run_due():
        pass

    eventually(lambda: queued("overdue") == sender.QUEUE_LIMIT)
    hints.route_to(lambda function, version: None)
    engine.settle()
    assert order == sorted(seconds)
    assert queued("overdue") == sender.QUEUE_LIMIT


def test_an_execution_that_raises_in_the_scheduler_backs_off_and_the_rest_go_on(engine, monkeypatch):
    engine.function(lambda event, context: context.wait(60), name="nap")
    poisoned, *others = [engine.start("nap") for _ in range(100)]
    apply_due = ending.apply_due

    def fire_or_raise(change):
        if change.execution.id == poisoned.id:
            raise ValueError("a damaged row")
        apply_due(change)

    with monkeypatch.context() as patch:
        patch.setattr(ending, "apply_due", fire_or_raise)
        clock.advance(120)
        engine.settle()
        assert {run.status for run in others} == {"SUCCEEDED"}
        assert (poisoned.status, poisoned.row.scheduler_error) == ("RUNNING", "ValueError: a damaged row")
        engine.advance(600)
        assert poisoned.row.scheduler_failures < 15
        assert poisoned.row.due_at > clock.now() + timedelta(seconds=30)

    engine.advance(300)
    assert (poisoned.status, poisoned.row.scheduler_error) == ("SUCCEEDED", "")
