import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, ParallelConfig
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision

from executions.database import clock
from executions.models import Execution
from executions.queries import timeline
from executions.services import actions
from executions.views.execution.rows import Row
from executions.views.execution.scale import Scale
from tests.support.browser import signed_in
from tests.support.engine import AT_MOST_ONCE
from tests.support.runs import ADMIN, Run
from tests.views.scenes import text_of, url


def rows(response):
    return {row.node.operation.name: row for row in response.context["waterfall"].rows if isinstance(row, Row)}


def shapes(bars):
    return [f"{bar.shape} {bar.tone}" for bar in bars]


def test_each_attempt_and_backoff_is_drawn(engine, scenes, admin):
    run = scenes.retrying()
    engine.advance(41)
    scenes.declining = False
    engine.advance(41)
    page = admin.get(url(run))
    failed = ["work bad", "backoff warn"]
    assert shapes(rows(page)["charge"].bars) == [*failed, *failed, "work good"]
    assert shapes(page.context["waterfall"].lane) == ["work info"] * 3


def test_the_lane_shows_a_crash_and_an_operators_retry(engine, scenes, admin):
    run = scenes.interrupted()
    engine.retry(run, repeat_interrupted=True)
    page = admin.get(url(run))
    titles = [bar.title for bar in page.context["waterfall"].lane]
    assert [title.partition(",")[0] for title in titles[:2]] == ["Invocation 1 (first run)", "Invocation 2 (replay)"]
    assert titles[3].startswith("Invocation 1 crashed")
    assert titles[4] == "Retried by an operator"
    assert shapes(rows(page)["pay"].bars) == ["work bad", "divider plain", "work good"]


def test_a_50_ms_step_and_a_3_day_wait_are_both_readable():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    stepped, waited = start + timedelta(milliseconds=50), start + timedelta(days=3)
    end = waited + timedelta(milliseconds=100)
    scale = Scale([start, stepped, waited, end], [(start, stepped), (waited, end)])
    step, wait, rest = (
        scale.percent(b) - scale.percent(a) for a, b in [(start, stepped), (stepped, waited), (waited, end)]
    )
    assert min(step, wait) > 10
    assert rest == pytest.approx(2 * step)
    assert scale.percent(end) == pytest.approx(100)
    assert Scale([start], []).percent(start) == 0


def test_a_large_map_shows_its_failed_items_first_and_the_rest_by_pages(scenes, admin):
    run = scenes.mapped(130, failing={17, 120})
    page = admin.get(url(run))
    assert list(rows(page))[:4] == ["newsletter", "map-item-17", "send", "map-item-120"]
    assert "128 succeeded, 2 failed" in text_of(page)
    assert "120 more" in text_of(page)
    seen = set()
    for offset in (0, 100):
        seen |= rows(admin.get(url(run), {"page": f"{timeline.key(run.operation('newsletter').id)}-{offset}"})).keys()
    assert seen >= {f"map-item-{number}" for number in range(130)}


def test_a_long_sequence_shows_its_ends_its_failures_and_the_selection(scenes, admin):
    run = scenes.flat(160, failing={60})
    shown = rows(admin.get(url(run), {"op": run.operation("post 77").id}))
    assert list(shown) == [f"post {number}" for number in [*range(10), 60, 77, *range(120, 160)]]
    last = rows(admin.get(url(run), {"page": f"{timeline.key('')}-999999"}))
    assert list(last) == [f"post {number}" for number in range(100, 160)]


def test_a_condition_polled_many_times(engine, scenes, admin):
    def poll(event, context):
        config = WaitForConditionConfig(lambda state, attempt: WaitForConditionDecision(True, Duration(600)), 0)
        context.wait_for_condition(lambda state, _: state + 1, config, name="settled")

    run = scenes.start(poll)
    engine.advance(24 * 600 + 300)
    page = admin.get(url(run), {"op": run.operation("settled").id})
    assert shapes(rows(page)["settled"].bars) == ["work good", "backoff wait"] * 25
    for part in ("has checked its condition 25 times", "State 25", "Earlier attempts"):
        assert part in text_of(page)


def test_a_step_that_is_running(scenes, admin):
    seen = []

    def busy(event, context):
        context.step(lambda: seen.append(admin.get(url(Execution.objects.get()))), name="work", config=AT_MOST_ONCE)

    scenes.start(busy)
    assert shapes(rows(seen[0])["work"].bars) == shapes(seen[0].context["waterfall"].lane) == ["work info"]


def test_a_losing_branch_is_shown_as_abandoned(scenes, admin):
    def race(event, context):
        branches = [lambda branch: branch.wait(9999, name="slow"), lambda branch: branch.wait(5, name="quick")]
        context.parallel(branches, name="race", config=ParallelConfig(completion_config=CompletionConfig(1)))

    run = scenes.start(race)
    scenes.engine.advance(6)
    assert rows(admin.get(url(run)))["slow"].status.label == "Abandoned"


def test_a_result_that_came_after_a_stop_is_shown(scenes, admin):
    def late(event, context):
        context.step(
            lambda: actions.stop(ADMIN, Execution.objects.get().id) and "kept", name="pay", config=AT_MOST_ONCE
        )

    run = scenes.start(late)
    page = admin.get(url(run), {"op": run.operation("pay").id})
    assert shapes(rows(page)["pay"].bars) == ["work good"]
    assert "Result kept" in text_of(page)
    assert "This came after the execution ended" in text_of(page)


def test_a_failed_execution_opens_on_its_cause_with_traceback_and_logs(scenes, admin):
    said = text_of(admin.get(url(scenes.declined())))
    assert 'raise CardDeclined("The issuer said no.")' in said
    assert "INFO Charging the card" in said


def test_payloads_are_the_values_that_the_handler_saw(scenes, admin):
    def exact(event, context):
        scenes.step(context, "total", {"id": 2**63 - 1, "sum": Decimal("0.10"), "pair": (1, None)})

    run = scenes.start(exact, {"big": 2**63 - 1, "fraction": Decimal("0.1234567890123456789012")})
    step = run.operation("total")
    said = text_of(admin.get(url(run), {"op": step.id}))
    assert "big 9223372036854775807 fraction 0.1234567890123456789012" in said
    assert "Result id 9223372036854775807 sum 0.10 pair 2 items 0 1 1 null" in said
    download = admin.get(url(run, f"operations/{step.id}/result/"))
    assert json.loads(download.content) == {"id": 2**63 - 1, "sum": "0.10", "pair": [1, None]}
    assert admin.get(url(run, "events/1/payload/")).content.decode() == run.events[0].payload


@pytest.mark.parametrize("input", [["x" * 3_000_000], list(range(30_000)), json.loads("[" * 200 + "]" * 200)], ids=type)
def test_a_huge_payload_makes_no_huge_page(scenes, admin, input):
    run = scenes.callback(input)
    assert len(admin.get(url(run)).content) < 300_000
    assert len(admin.get("/approvals/callbacks/").content) < 50_000
    assert json.loads(admin.get(url(run, "events/1/payload/")).content) == input


def test_text_that_utf8_cannot_hold_is_shown_on_every_tab(scenes, admin):
    odd = "a\x00b\ud800c"

    def strange(event, context):
        def fail(step):
            step.logger.error(odd)
            raise ValueError(odd)

        scenes.step(context, "nan", [float("nan"), odd])
        context.step(fail, name=odd, config=AT_MOST_ONCE)

    run = scenes.start(strange)
    step = run.operation("nan").id
    for rest in ("", f"?op={step}", "history/", "logs/", "retry/", f"operations/{step}/result/"):
        assert "a\\u0000b\\ud800c" in admin.get(url(run, rest)).content.decode(), rest


def test_parent_and_child_link_both_ways(scenes, admin):
    parent = scenes.family()
    (child,) = parent.children
    for rest in ("children/", f"?op={parent.operation('deliver').id}"):
        assert f'href="{url(child)}"' in admin.get(url(parent, rest)).content.decode()
    assert f'href="{url(parent)}"' in admin.get(url(child)).content.decode()
    limited = signed_in("viewer", functions=["courier"])
    assert str(parent.id) not in limited.get(url(child)).content.decode()
    assert limited.get(url(parent)).status_code == 404


def test_it_shows_duplicates_and_when_it_is_purged(scenes, admin):
    run = scenes.declined(idempotency_key="customer.id", retention_days=5)
    for _ in range(3):
        Run.start("checkout", {"customer": {"id": 42}})
    assert re.search("Purged in [45] d .*Duplicates absorbed 3", text_of(admin.get(url(run))))
    clock.advance(6 * 86400)
    assert admin.get(url(run)).status_code == 404


def test_a_replay_mismatch_is_explained(engine, scenes, admin):
    run = scenes.sleeping(60)
    engine.function(lambda event, context: scenes.step(context, "renamed"), name="nap")
    engine.advance(61)
    said = text_of(admin.get(url(run)))
    assert "Recorded Step 'before' The code asks for Step 'renamed'" in said
    assert "Roll the code back" in said


def test_one_who_may_not_see_data_sees_none(engine, scenes):
    run, blind = scenes.declined(search=["customer.id"]), signed_in("operator", sees_data=False)
    reserve = run.operation("reserve").id
    for rest in ("", f"?op={reserve}", "history/", "audit/", "retry/"):
        page = blind.get(url(run, rest))
        assert page.status_code == 200
        assert not re.search("CardDeclined|issuer|seats|customer|Charging", page.content.decode()), rest
    for rest in ("logs/", "events/1/payload/", f"operations/{reserve}/result/"):
        assert blind.get(url(run, rest)).status_code == 403


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ("?op=nothing&open=%ff..&closed=0&page=0-99999999999999999999.x", 200),
        ("history/?op=nothing", 200),
        ("history/?cursor=garbled", 400),
        ("logs/?level=+error&q=%25", 200),
        ("events/99999999999999999999999/payload/", 404),
        ("operations/nothing/result/", 404),
        ("retry/?from=nothing", 404),
    ],
)
def test_a_garbled_address_gets_an_answer(scenes, admin, rest, status):
    assert admin.get(url(scenes.declined(), rest)).status_code == status
    assert admin.get("/executions/not-an-id/").status_code == 404
