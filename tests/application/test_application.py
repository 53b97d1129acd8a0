import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection, transaction

import durable_admin
from durable_admin import CallbackClosed, Client, Conflict, ExecutionFailed, Invalid, NotFound, durable_function
from executions.auth import api_keys
from executions.database import clock
from executions.functions import registry
from executions.models import Callback, Execution
from tests.application.orders import Line, Order
from tests.support.runs import ADMIN, Run


@pytest.fixture
def released(engine):
    """`collect` gathers signals until it gets "done", and continues as new after each. Lists what its undo released."""
    seats = []

    @engine.function(search=["customer"])
    def collect(event, context):
        context.step(lambda: "seat", name="reserve", undo=seats.append)
        context.set_progress({"got": len(event["got"])})
        signal = context.wait_for_signal("item", "done")
        if signal.name == "done":
            return event["got"]
        return context.continue_as_new(event | {"got": [*event["got"], signal.data]})

    @engine.function
    def ask(event, context):
        return context.wait_for_callback(lambda callback_id: None, name="answer")

    @engine.function
    def order(event: Order, context):
        return event.total.to_eng_string()

    return seats


EMPTY = {"customer": 42, "got": []}


def test_a_function_can_be_started_before_any_worker_has_run(engine):
    @durable_function(version=1)
    def report(event, context):
        return "first"

    @durable_function(name="report", version=2)
    def newer(event, context):
        return "second"

    tomorrow = clock.now() + timedelta(days=1)
    later, execution = durable_admin.start(newer, start_at=tomorrow), durable_admin.start(report, priority=10)
    engine.add(registry.registered)
    engine.settle()
    assert (execution.result(), Run(execution.id).row.priority, later.status) == ("first", 10, "RUNNING")
    engine.run(later.id)
    assert (later.result(), later.ended_at >= tomorrow) == ("second", True)
    with pytest.raises(Invalid, match="is not registered"):
        durable_admin.start(lambda event, context: None)


def test_an_execution_is_followed_through_its_chain(engine, released):
    (execution,) = durable_admin.signal("collect", "item", Line("a", Decimal("19.90")), name="cart", start=EMPTY)
    engine.settle()
    for _ in range(2):
        durable_admin.signal("collect", "item", 2, where="customer=42", id="evt_1")
        engine.settle()
    assert (execution.status, execution.progress) == ("RUNNING", {"got": 2})
    assert durable_admin.get(str(execution.id)) == execution != durable_admin.get("collect", name="cart")
    with pytest.raises(TimeoutError, match="still RUNNING"):
        execution.result(timeout=0.01)
    with pytest.raises(Invalid, match="signal's data has a Decimal at amount"):
        execution.signal("item", {"amount": Decimal("0.10")})

    execution.signal("done")
    worker = threading.Thread(target=lambda: (engine.settle(), connection.close()))
    worker.start()
    assert execution.result(timeout=60) == [{"sku": "a", "price": "19.90"}, 2]
    worker.join()
    with pytest.raises(Conflict):
        execution.signal("item")
    for missing in (lambda: durable_admin.get("collect", name="other"), lambda: durable_admin.get("collect")):
        with pytest.raises(NotFound):
            missing()


@pytest.mark.parametrize(("action", "undone"), [("cancel", ["seat"]), ("stop", [])])
def test_cancel_undoes_and_stop_does_not(engine, released, action, undone):
    execution = durable_admin.start("collect", EMPTY)
    execution.signal("item", 1)
    engine.settle()
    getattr(execution, action)("No longer wanted")
    engine.settle()
    with pytest.raises(ExecutionFailed, match="STOPPED") as failure:
        execution.result()
    assert (failure.value.execution["error"]["message"], released) == ("No longer wanted", undone)


def test_a_rollback_takes_everything_back(engine, released):
    collecting, asking = durable_admin.start("collect", EMPTY), durable_admin.start("ask")
    engine.settle()
    with transaction.atomic():
        durable_admin.signal("collect", "done", name="new", start=EMPTY)
        collecting.signal("done")
        collecting.cancel()
        durable_admin.succeed(Callback.objects.get().id, "yes")
        transaction.set_rollback(True)
    engine.settle()
    assert (collecting.status, asking.status, Execution.objects.count(), released) == ("RUNNING", "RUNNING", 2, [])


def test_a_refusal_leaves_the_callers_transaction_usable(engine, released):
    with transaction.atomic():
        with pytest.raises(NotFound):
            durable_admin.signal("collect", "done", where="customer=1")
        with pytest.raises(NotFound):
            durable_admin.succeed("nothing")
        execution = durable_admin.start("order", {"total": 1})
        with pytest.raises(transaction.TransactionManagementError, match="after the transaction"):
            execution.result()
    engine.settle()
    with transaction.atomic():
        assert execution.result() == "1"


@pytest.mark.parametrize(
    "error", [KeyError(), {"type": "KeyError"}, {"ErrorType": "KeyError", "ErrorMessage": ""}], ids=repr
)
def test_answering_a_callback(engine, released, error):
    approved, rejected = engine.start("ask"), engine.start("ask")
    (callback,) = approved.callbacks
    durable_admin.succeed(callback, Line("a", Decimal("1.0")))
    durable_admin.fail(*rejected.callbacks, error)
    with pytest.raises(CallbackClosed):
        durable_admin.fail(callback, "Too late")
    engine.settle()
    assert (approved.result, rejected.status) == ('{"sku": "a", "price": "1.0"}', "FAILED")
    assert next(row.error["ErrorType"] for row in rejected.operations if row.type == "CALLBACK") == "KeyError"


def test_the_client_does_the_same_by_id_or_by_name(engine, released, site):
    client = Client(site, api_keys.create(ADMIN, "shop", "operator").token)
    first = client.start("collect", EMPTY, name="cart", priority=3, start_at=clock.now())
    client.signal(first, "item", Line("a", Decimal("19.90")), id=1)
    (other,) = client.signal("collect", "item", 1, name="other", start=EMPTY)
    client.signal("collect", "done", name="cart")
    orders = [client.start("order", total) for total in (Order(Decimal("19.90")), {"total": Decimal("19.90")})]
    engine.settle()
    assert client.result(first) == client.result("collect", name="cart") == [{"sku": "a", "price": "19.90"}]
    assert [client.result(order) for order in orders] == ["19.90", "19.90"]
    assert client.get("collect", name="other")["progress"] == {"got": 1}
    client.cancel(other, "By the id of its predecessor")
    engine.settle()
    assert (client.wait("collect", name="other")["status"], released) == ("STOPPED", ["seat"])

    for rounded in (
        lambda: client.start("ask", {"a": Decimal("19.90")}),
        lambda: client.signal("collect", "item", name="third", start={"a": Decimal("19.90")}),
    ):
        with pytest.raises(Client.ApiError, match="Decimal at a"):
            rounded()
    outsider = Client(site, api_keys.create(ADMIN, "narrow", "operator", functions=["ask"]).token)
    with pytest.raises(Client.ApiError) as hidden:
        outsider.get("collect", name="cart")
    assert hidden.value.status == 404
