"""Failed executions, as a Sentry server gets them."""

import pytest
import sentry_sdk
from aws_durable_execution_sdk_python.config import Duration
from sentry_sdk.integrations.logging import LoggingIntegration

from executions.database import clock
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.formats import stack_traces
from executions.models.telemetry import PendingTelemetry
from executions.scheduler.telemetry import report_failures
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run
from tests.tracing.test_spans import SECRET, TWICE, Declined, decline


@pytest.fixture
def sentry(collector, monkeypatch):
    monkeypatch.setenv("SENTRY_DSN", collector.dsn)
    return collector


def charge(card):
    try:
        {}[card]
    except KeyError as error:
        raise Declined(f"The card {card} was declined.") from error


@pytest.fixture
def order(engine):
    @engine.function
    def order(event, context):
        context.wait(Duration(1))
        context.step(lambda: charge(event["card"]), name="charge", config=TWICE)


def reported(collector):
    while report_failures():
        pass
    assert not PendingTelemetry.objects.filter(kind="failure").exists()
    assert SECRET.encode() not in collector.raw
    return collector.events


def functions(exception):
    return [frame["function"] for frame in exception["stacktrace"]["frames"]]


def test_a_failure_is_reported_once_with_its_traceback_step_and_link(engine, order, sentry, settings):
    settings.DURABLE_PUBLIC_URL = "https://durable.example.com"
    run = engine.complete("order", {"card": SECRET})
    report_failures()
    (event,) = reported(sentry)
    cause, error = event["exception"]["values"]
    assert cause["type"] == "KeyError"
    assert "only on the execution's page" in cause["value"]
    assert (error["type"], error["value"]) == ("Declined", "The card […] was declined.")
    assert functions(error) == ["order", "<lambda>", "charge"]
    assert error["stacktrace"]["frames"][-1]["context_line"].startswith("raise Declined(")
    assert (event["tags"]["durable.function"], event["tags"]["durable.step"]) == ("order", "charge")
    assert event["contexts"]["durable_execution"]["url"].startswith(f"https://durable.example.com/executions/{run.id}")


def test_messages_are_whole_for_those_who_ask(engine, order, sentry, settings):
    settings.DURABLE_SENTRY_ERROR_TEXT = True
    engine.complete("order", {"card": SECRET})
    report_failures()
    assert sentry.events[0]["exception"]["values"][-1]["value"] == f"The card {SECRET} was declined."


def test_a_projects_own_set_up_is_enough_and_reports_no_second_time(engine, order, collector):
    def before_send(event, hint):
        return event | {"environment": "seen by the project"}

    with sentry_sdk.isolation_scope() as scope:
        options = {"default_integrations": False, "integrations": [LoggingIntegration()], "before_send": before_send}
        scope.set_client(sentry_sdk.Client(collector.dsn, **options))
        sentry_sdk.get_global_scope().set_client(scope.client)  # for the handler's thread
        try:
            sentry_sdk.set_tag("team", "shop")
            sentry_sdk.add_breadcrumb(message=f"a query with {SECRET}")
            engine.complete("order", {"card": SECRET})
            (event,) = reported(collector)
        finally:
            sentry_sdk.get_global_scope().set_client(None)
    assert (event["environment"], event["tags"]["team"]) == ("seen by the project", "shop")


def test_crashes_timeouts_and_the_handlers_own_errors_are_reported_and_stops_are_not(engine, sentry):
    def exits(*_):
        raise SystemExit(SECRET)

    engine.function(exits, name="crashes")
    engine.function(decline, name="raises")
    engine.function(lambda event, context: context.wait_for_signal("paid"), name="waits", execution_timeout=10)
    engine.function(lambda event, context: None, name="succeeds")
    for name in ("crashes", "raises", "waits", "succeeds"):
        engine.start(name)
    actions.stop(ADMIN, engine.start("waits").id, "")
    engine.advance(100)
    found = [
        (event["transaction"], event["exception"]["values"][-1]["type"], event["tags"].get("durable.step"))
        for event in reported(sentry)
    ]
    assert sorted(found) == [
        ("crashes", "Runtime.ExitError", None),
        ("raises", "Declined", None),
        ("waits", "Execution.Timeout", "paid"),
    ]


def test_a_remote_handlers_frames_are_read(engine, order, sentry):
    Run.start("order")
    trace = [f"TypeError: {SECRET}", "    at charge (/var/task/pay.js:3:9)", "    at /var/task/index.js:12:5"]
    error = {"ErrorType": "TypeError", "ErrorMessage": SECRET, "ErrorData": SECRET, "StackTrace": trace}
    invocation.close(engine.claim(), Outcome("FAILED", error=error))
    (event,) = reported(sentry)
    assert functions(event["exception"]["values"][0]) == ["?", "charge"]


def test_a_retry_that_fails_is_a_new_failure_but_a_retry_of_the_undos_is_not(engine, sentry):
    @engine.function
    def book(event, context):
        context.step(dict, name="seat", undo=lambda seat: decline() if broken else None)
        context.step(decline, name="pay", config=NO_RETRY)

    broken = True
    run = engine.complete("book")
    assert run.row.failed_undos == 1
    broken = False
    engine.retry(run, only_undos=True)
    assert [event["tags"]["durable.step"] for event in reported(sentry)] == ["pay"]
    engine.retry(run)
    assert len({event["event_id"] for event in reported(sentry)}) == 2


@pytest.mark.parametrize("status", [503, None])
def test_reports_wait_while_sentry_is_away(engine, order, sentry, status):
    runs = [engine.complete("order", {"card": SECRET}) for _ in range(2)]
    sentry.status = status
    for _ in range(3):
        assert (report_failures(), report_failures()) == (True, False)
        clock.advance(11)
    sentry.status = 200
    assert sorted(event["tags"]["durable.execution_id"] for event in reported(sentry)) == sorted(
        str(run.id) for run in runs
    )


@pytest.mark.parametrize(("status", "days_later"), [(429, 0), (400, 0), (500, 4)])
def test_a_report_that_is_refused_or_too_old_is_given_up(engine, order, sentry, status, days_later):
    engine.complete("order", {"card": SECRET})
    sentry.status = status
    clock.advance(days_later * 86400)
    assert reported(sentry) == []


def test_without_sentry_the_queue_is_emptied(engine, order, collector):
    engine.complete("order", {"card": SECRET})
    assert reported(collector) == []


@pytest.mark.parametrize(
    ("stack_trace", "frames"),
    [
        (['  File "a.py", line 2, in f\n    g()\n'], [("a.py", 2, "f", "g()")]),
        (['  File "a.py", line 2, in f', "Bad: it said", '  File "secret", line 1, in x'], [("a.py", 2, "f", "")]),
        (
            ["  + Exception Group Traceback (most recent call last):", '  |   File "a.py", line 2, in f'],
            [("a.py", 2, "f", "")],
        ),
        (["\tat shop.Pay.charge(Pay.java:7)"], [("Pay.java", 7, "shop.Pay.charge", "")]),
        (["shop.Pay|charge|Pay.java|7"], [("Pay.java", 7, "charge", "")]),
        (["no frame", 3], []),
        (None, []),
    ],
)
def test_frames_are_read_from_stack_traces(stack_trace, frames):
    assert [frame for raised in stack_traces.parse(stack_trace) for frame in raised.frames] == frames
