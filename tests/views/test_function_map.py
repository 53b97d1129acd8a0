"""The map on a function's page, and the same by API."""

import html
import re

import pytest
from aws_durable_execution_sdk_python.config import Duration, MapConfig, NestingType, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from durable_admin import request_approval
from executions.database import clock
from executions.models.tally import OutlineTally
from executions.presenters import map_layout
from executions.queries import function_map
from executions.scheduler import statistics
from tests.support.api import Api
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.engine import NO_RETRY
from tests.support.runs import Run

TWICE = StepConfig(retry_strategy=lambda _, attempt: RetryDecision(attempt < 2, Duration.from_seconds(1)))


def drawn(function, version="", period="24h"):
    """The map on one line: `a > b`, `(one | another)`, `[repeats]` and `context{inside}`."""

    def say(blocks):
        return " > ".join(map(say_block, blocks))

    def say_block(block):
        if block.shape == "box":
            return (block.name or block.kind) + (f"{{{say(block.inside)}}}" if block.inside else "")
        lanes = " | ".join(map(say, block.lanes))
        return f"[{lanes}]" if block.shape == "loop" else f"({lanes})"

    statistics.tally()
    return say(map_layout.blocks(function_map.read(function, version, period)))


def places(api, function, **query):
    statistics.tally()
    return {place["name"]: place for place in api.get(f"/functions/{function}/map", **query).data["places"]}


def linked(client, page, words):
    """The executions in the list behind the map's link that has these words."""
    (address,) = re.findall(rf'<a class="badge \w+" href="([^"]+)"><svg[^>]*><path[^>]*></svg>{words}</a>', page.text)
    return {execution.id for execution, *_ in client.get(html.unescape(address)).context["rows"]}


@pytest.fixture
def fulfil(engine):
    def step(context, name, seconds=0.1):
        return context.step(lambda: clock.advance(seconds), name=name)

    @engine.function
    def fulfil(event, context):
        def charge(step):
            clock.advance(event.get("seconds", 1))
            if step.attempt <= event.get("declines", 0):
                raise ValueError("declined")

        context.step(charge, name="charge", config=TWICE)
        if event.get("large"):
            request_approval(context, "Ship it?", name="review")
        else:
            step(context, "score")
            step(context, "accept")
        context.map([1, 2, 3], lambda inner, *_: [step(inner, "pick"), step(inner, "pack")], name="items")
        context.parallel([lambda inner: step(inner, "mail"), lambda inner: step(inner, "label")], name="send")
        for turn in range(event.get("polls", 2)):
            step(context, f"track {turn}")
            context.wait(60, name="pause")
        step(context, "close")

    return lambda **event: engine.complete("fulfil", event)


def test_shows_program_order_with_branches_and_folds_loops_and_items(engine, fulfil):
    fulfil(polls=3), fulfil(polls=1)
    asked = fulfil(large=True)
    engine.answer(asked)
    engine.run(asked.id)
    assert drawn("fulfil") == (
        "charge > (score > accept | review) > items{pick > pack}"
        " > send{(parallel-branch-0{mail} | parallel-branch-1{label})} > [track # > pause] > close"
    )


def test_numbered_steps_on_their_own_lines_stay_apart_and_a_flat_map_folds(engine):
    @engine.function
    def flat(event, context):
        def item(inner, *_):
            inner.step(lambda: 1, name="step 1")
            inner.step(lambda: 2, name="step 2")

        context.wait(1)
        context.map([1, 2, 3], item, name="all", config=MapConfig(nesting_type=NestingType.FLAT))
        context.wait(1)

    engine.complete("flat")
    assert drawn("flat") == "wait > all{step 1 > step 2} > wait"


def test_is_learned_from_executions_that_have_not_ended(engine, fulfil):
    fulfil(large=True)
    assert drawn("fulfil") == "charge > review"


def test_counts_and_times_are_right_and_each_link_opens_those_executions(engine, fulfil):
    for seconds in range(1, 17):
        fulfil(seconds=seconds)
    fulfil(declines=1)
    failed, waiting = {fulfil(declines=2).id for _ in range(3)}, {fulfil(large=True).id for _ in range(2)}
    found = places(Api("viewer"), "fulfil")
    assert [(name, place["live"], place["failed"]) for name, place in found.items()][:2] == [
        ("charge", 0, 3),
        ("score", 0, 0),
    ]
    assert (found["review"]["live"], found["pick"]["runs"]) == (2, 17 * 3)
    assert found["charge"]["retry_rate"] == 4 / 21  # the 20 that ended, and the one that was read for `review`
    assert found["charge"]["p95_seconds"] == pytest.approx(16, rel=0.06)

    assert found["pause"]["p50_seconds"] == pytest.approx(60, abs=0.5)

    client = signed_in("operator")
    page = client.get("/functions/fulfil/")
    assert (linked(client, page, "3 failed"), linked(client, page, "2 here now")) == (failed, waiting)


def test_an_execution_is_at_the_step_that_it_runs_and_a_queued_one_at_the_start(engine):
    api, seen = Api("viewer"), {}

    @engine.function
    def slow(event, context):
        def look(step):
            step.logger.info("this writes the step's start")
            seen["map"] = api.get("/functions/slow/map").data
            seen["listed"] = api.all("/executions", at=seen["map"]["places"][0]["place"])
            seen["queued"] = api.all("/executions", at="(none)")

        context.step(look, name="call", config=NO_RETRY)

    first, second = (str(Run.start("slow").id) for _ in range(2))
    engine.invoke(engine.claim())
    assert ([place["live"] for place in seen["map"]["places"]], seen["map"]["live_outside"]) == ([1], 1)
    assert [[row["id"] for row in seen[which]] for which in ("listed", "queued")] == [[first], [second]]


def test_follows_the_period_and_the_version(engine):
    def dividing(name):
        return lambda event, context: context.step(lambda: 1 / event, name=name, config=NO_RETRY)

    engine.function(dividing("only in one"), name="job", version=1, aliases=["prod"])
    engine.function(dividing("only in two"), name="job", version=2)
    engine.complete("job:1", 0)
    statistics.tally()
    clock.advance(7200)
    engine.complete("job:2", 1)
    api = Api("viewer")
    assert {name: place["failed"] for name, place in places(api, "job").items()} == {"only in one": 1, "only in two": 0}
    assert list(places(api, "job", period="1h")) == ["only in two"]
    assert list(places(api, "job", version="prod")) == list(places(api, "job", version=" v1")) == ["only in one"]
    assert api.get("/functions/job/map", version="9").status_code == 404
    assert Api("viewer", functions=["other"]).get("/functions/job/map").status_code == 404


def test_a_retry_counts_only_what_ran_again(engine):
    @engine.function
    def pay(event, context):
        context.step(lambda: 1, name="reserve")
        context.step(lambda: outcomes.pop() and 1 / 0, name="charge", config=NO_RETRY)

    outcomes = [0, 1]
    run = engine.complete("pay")
    statistics.tally()
    engine.retry(run)
    assert {name: place["runs"] for name, place in places(Api(), "pay").items()} == {"reserve": 1, "charge": 2}


def test_keeps_no_id_or_address_from_a_name_and_never_names_an_invoked_function(engine):
    engine.function(lambda event, context: None, name="secret-child")

    @engine.function
    def greet(event, context):
        context.step(lambda: None, name=f"mail {event['to']} about order {event['order']}")
        context.invoke("secret-child", {})

    engine.complete("greet", {"to": "ada@example.com", "order": 4711})
    assert drawn("greet") == "mail # about order # > invoke"
    assert not re.search("ada@|order 4711|secret", str(list(OutlineTally.objects.values_list("outline"))))


def test_reads_no_more_with_ten_times_the_executions(engine, fulfil):
    def queries():
        statistics.tally()
        with CaptureQueriesContext(connection) as captured:
            function_map.read("fulfil", "", "30d")
        return [query["sql"] for query in captured]

    fulfil(polls=0)
    few = queries()
    for _ in range(10):
        fulfil(polls=0)
    assert len(many := queries()) == len(few)
    assert not any("executions_operation" in query or "executions_event" in query for query in many)


def test_the_usual_time_of_an_operation_needs_several_runs(engine, fulfil):
    runs = [fulfil(seconds=2, polls=0) for _ in range(4)]
    statistics.tally()
    assert function_map.usual(runs[0].row, runs[0].operation("charge")) is None
    slow = fulfil(seconds=50, polls=0)
    statistics.tally()
    usual = function_map.usual(slow.row, slow.operation("charge"))
    assert (usual.runs, round(usual.p50.total_seconds())) == (5, 2)
    assert function_map.usual(slow.row, slow.operation("pack")).runs == 15


def test_from_the_map_to_a_bulk_action_in_a_browser(engine, fulfil, tab):
    fulfil(), fulfil(declines=1), fulfil(declines=2), fulfil(large=True)
    statistics.tally()
    page = tab("/functions/fulfil/", "operator")
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert page.locator("#map .scroll").evaluate("map => map.scrollWidth <= map.clientWidth")
    page.locator("#map").get_by_role("link", name="1 failed").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("declined")


def test_the_rate_form_shows_the_present_rate_and_cannot_undo_a_later_pause(engine, shop):
    client = signed_in("operator")
    client.post("/functions/order/pause/")
    shop.order(), shop.order()
    client.post("/functions/order/resume/", {"rate": "0.5"})
    form = client.get("/functions/order/resume/")
    assert 'name="rate" value="0.5"' in form.text
    client.post("/functions/order/pause/")
    stale = client.post("/functions/order/resume/", {"rate": "2", "shown": form.context["shown"]})
    assert (stale.status_code, shop.order().status) == (409, "PAUSED")


def test_a_stale_configuration_form_changes_only_what_was_typed(engine, shop):
    client, opened = signed_in(), dict.fromkeys(("timeout", "shown_timeout", "shown_retention_days"), "")
    client.post("/functions/order/configure/", {"timeout": "30"})
    client.post("/functions/order/configure/", opened | {"retention_days": "3"})
    assert (shop.order().row.timeout, shop.order().row.retention_days) == (30, 3)


def test_a_steady_step_is_not_called_slow_for_being_above_its_mean(engine, admin):
    engine.function(lambda event, context: context.step(lambda: clock.advance(event), name="call"), name="steady")
    runs = [engine.complete("steady", seconds) for seconds in (*[99, 103] * 10, 300)]
    statistics.tally()
    pages = [admin.get(f"/executions/{run.id}/", {"op": run.operation("call").id}).text for run in runs[-2:]]
    assert [("21 runs in 7 d" in page, "Slower than 95%" in page) for page in pages] == [(True, False), (True, True)]


def test_a_stale_resume_form_does_not_change_the_rate_of_a_colleagues_resume(shop, admin):
    admin.post("/functions/order/pause/")
    shop.order(), shop.order()
    shown = admin.get("/functions/order/resume/").context["shown"]
    admin.post("/functions/order/resume/", {"rate": "0.5", "shown": shown})
    assert admin.post("/functions/order/resume/", {"rate": "50", "shown": shown}).status_code == 409
    assert 'name="rate" value="0.5"' in admin.get("/functions/order/resume/").text
