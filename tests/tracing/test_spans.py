"""What a trace holds, as an OTLP receiver gets it."""

import asyncio
from contextlib import suppress

from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, ParallelConfig, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision
from opentelemetry import trace

from executions.engine import telemetry
from executions.handlers.sdk import driver
from executions.models.telemetry import PendingTelemetry
from executions.scheduler.telemetry import export_spans
from executions.services import actions
from executions.tracing import history, providers, scopes
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run, this_execution

SECRET = "4111-1111-1111-1111"
TWICE = StepConfig(retry_strategy=lambda error, attempts: RetryDecision(attempts < 2, Duration(5)))


class Declined(Exception):
    pass


def library(name, result=None):
    """What an instrumented library does."""
    with trace.get_tracer("library").start_as_current_span(name):
        return result


def decline(*_):
    raise Declined(f"card {SECRET}")


def exported(collector, caller=""):
    while export_spans():
        pass
    providers.current().force_flush()
    assert SECRET.encode() not in collector.raw
    return collector.tree(caller)


def test_one_trace_runs_through_attempts_suspensions_and_a_child(engine, otlp):
    attempts = []

    @engine.function
    def ship(event, context):
        return context.step(lambda: library("POST /parcels", event), name="label")

    def charge():
        attempts.append(library("POST /charges"))
        return decline() if len(attempts) == 1 else SECRET

    @engine.function
    def order(event, context):
        library("outside steps")
        context.step(charge, name="charge", config=TWICE)
        context.wait(Duration(60), name="cool off")
        return context.invoke("ship", event, name="send")

    assert engine.complete("order", {"card": SECRET}).result == {"card": SECRET}
    lines = exported(otlp)
    assert sorted(lines) == sorted(
        [
            "order",
            *["  order invocation", "    charge ! Declined", "      POST /charges"],
            *["  order invocation", "    charge", "      POST /charges"],
            *["  cool off", "  order invocation", "  order invocation"],
            *["  send", "    ship", "      ship invocation", "        label", "          POST /parcels"],
        ]
    )
    spans = {span.name: span for span in otlp.spans}
    assert spans["cool off"].end - spans["cool off"].start >= 60e9
    assert spans["order"].attributes["durable.execution.status"] == "SUCCEEDED"
    assert {span.service for span in otlp.spans} == {"durable-admin"}
    assert [span.attributes["durable.attempt.number"] for span in otlp.spans if span.name == "charge"] == [1, 2]


def test_replay_repeats_no_span_of_a_branch_or_an_async_step(engine, otlp):
    async def fetch():
        await asyncio.sleep(0)
        library("GET")

    def item(context, value, *_):
        library("outside steps")
        context.step(fetch, name="fetch")
        context.wait(Duration(1), name="nap")

    @engine.function
    def crawl(event, context):
        context.map([1, 2, 3], item, name="pages")

    engine.replays_often = True
    run = engine.complete("crawl")
    assert run.status == "SUCCEEDED"
    # The forced suspension in one branch may come just after a step of another has been recorded as started.
    lines = [line for line in exported(otlp) if line != "      fetch (unfinished)"]
    assert lines.count("  crawl invocation") == run.row.invocations > 1
    assert [lines.count(line) for line in ("  pages", "      fetch", "        GET", "      nap")] == [1, 3, 3, 3]
    assert len(lines) == 1 + run.row.invocations + 1 + 4 * 3


def test_a_dry_replay_makes_no_span(engine, otlp):
    replays = []

    @engine.function
    def plain(event, context):
        replays.append(library("outside steps"))
        context.step(lambda: library("GET"), name="fetch")

    run = engine.complete("plain")
    before = exported(otlp)
    with scopes.replay_check():
        driver.replay(plain, run.row, run.operations, "{}", None)
    assert len(replays) == 2
    assert exported(otlp) == before


def test_a_plain_functions_libraries_go_under_its_invocation(engine, otlp):
    engine.register(lambda event, context: library("GET"), name="plain", durable=False)
    engine.complete("plain")
    assert exported(otlp) == ["plain", "  plain invocation", "    GET"]


def test_undos_and_an_operators_retry_stay_in_the_trace(engine, otlp):
    outcomes = [decline, lambda: None]

    @engine.function
    def book(event, context):
        context.step(lambda: None, name="seat", undo=lambda seat: library("DELETE"))
        context.step(outcomes[0], name="pay", config=NO_RETRY)

    run = engine.complete("book")
    outcomes.pop(0)
    engine.retry(run)
    assert run.status == "SUCCEEDED"
    # Only now, when the retry has changed the execution's rows.
    lines = exported(otlp)
    assert lines[:4] == ["book ! Declined", "  book invocation", "    seat", "    pay ! Declined"]
    assert lines[4:7] == ["  undo", "    undo seat", "      DELETE"]
    assert lines[7:] == ["  book invocation", "  book", "    book invocation", "      seat", "      pay"]


def test_a_chain_is_one_trace_that_gets_no_deeper(engine, otlp):
    @engine.function
    def count(event, context):
        return context.continue_as_new(event + 1) if event < 2 else None

    engine.complete("count", 0)
    assert exported(otlp) == ["count", "  count invocation", *["  count", "    count invocation"] * 2]


def test_each_run_of_a_step_that_crashes_has_a_span(engine, otlp):
    runs = []

    @engine.function
    def fragile(event, context):
        def work():
            runs.append(library("GET"))
            context.logger.info("written at once, with the step's start")
            if len(runs) < 3:
                raise SystemExit(SECRET)

        context.step(work, name="work")

    assert engine.complete("fragile").status == "SUCCEEDED"
    crashed = ["  fragile invocation ! ExitError", "    work (unfinished) ! ExitError", "      GET"]
    assert exported(otlp) == ["fragile", *crashed * 2, "  fragile invocation", "    work", "      GET"]


def test_a_stop_during_a_step_closes_its_spans_and_a_retry_does_not_repeat_them(engine, otlp):
    @engine.function
    def long(event, context):
        def work():
            context.logger.info("written at once, with the step's start")
            actions.stop(ADMIN, this_execution(context), SECRET)
            library("GET")

        context.run_in_child_context(lambda child: child.step(work, name="work"), name="part")

    run = engine.complete("long")
    stopped = ["long", "  long invocation", "  part (unfinished)", "    work (unfinished)", "      GET"]
    assert exported(otlp) == stopped
    engine.retry(run)
    assert exported(otlp) == [*stopped, "  long", "    part", "    long invocation"]


def test_what_a_timeout_or_a_race_leaves_open_has_a_span(engine, otlp):
    @engine.function(execution_timeout=100)
    def race(event, context):
        branches = [lambda c: c.wait(Duration(1), name="fast"), lambda c: c.wait(Duration(50), name="slow")]
        context.parallel(branches, name="race", config=ParallelConfig(completion_config=CompletionConfig(1)))
        context.wait_for_signal("never")

    run = engine.start("race")
    engine.advance(200)
    assert run.status == "TIMED_OUT"
    lines = exported(otlp)
    assert lines[0] == "race ! Timeout"
    assert {"      fast", "      slow (unfinished)", "  never (unfinished)"} <= set(lines)


def test_a_long_history_is_read_in_pages_and_odd_names_are_kept(engine, otlp, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 3)

    @engine.function
    def many(event, context):
        for number in range(5):
            with suppress(Exception):
                context.step(decline if number == 4 else dict, name=f"é\ud800{number}", config=NO_RETRY)

    engine.complete("many")
    assert exported(otlp)[2:] == [f"    é\\ud800{number}" + " ! Declined" * (number == 4) for number in range(5)]


def test_the_backlog_is_bounded(engine, otlp, monkeypatch):
    monkeypatch.setattr(telemetry, "BACKLOG_ROWS", 2)
    engine.function(lambda event, context: None, name="noop")
    runs = [Run.start("noop") for _ in range(3)]
    engine.settle()
    assert exported(otlp) == ["noop", "  noop invocation"]
    assert otlp.spans[0].attributes["durable.execution.id"] == str(runs[-1].id)
    assert not PendingTelemetry.objects.exists()
