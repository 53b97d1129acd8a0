"""What the page and the API say of maps, attempts, answers and actors is what happened."""

import re

import pytest
from aws_durable_execution_sdk_python.config import MapConfig, NestingType

from executions.database import clock
from executions.models import Operation
from executions.scheduler import statistics
from executions.services import actions
from tests.support.api import Api
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN
from tests.support.waiting import eventually
from tests.views.scenes import confirm, text_of, url


def mailing(scenes, nesting, *, throws=True):
    """2,000 items of two steps each, of which the one at index 13 fails and so ends the map."""

    def send(context, number, *_):
        context.step(lambda: number, name="render")
        return context.step(lambda: 1 / (number - 13), name="send", config=NO_RETRY)

    def handler(event, context):
        config = MapConfig(max_concurrency=1, nesting_type=nesting)
        result = context.map(range(2000), send, name="newsletter", config=config)
        return result.throw_if_error() if throws else None

    return scenes.start(handler)


@pytest.mark.parametrize("nesting", NestingType)
def test_a_map_that_fails_early_has_its_true_size_and_each_index(scenes, admin, nesting):
    run = mailing(scenes, nesting)
    said = text_of(admin.get(url(run)))
    for part in (
        "send (item 13 of newsletter ) failed",
        "1 failed map of 2,000",
        "13 succeeded, 1 failed, 1,986 never run",
        "Index 13 in newsletter , which has 2,000",
    ):
        assert part in said
    assert ("render item 0" in said) == (nesting is NestingType.FLAT)
    preview = text_of(admin.get(url(run, "retry/")))
    assert "Runs again 1 send item 13" in preview
    assert "Not yet run 1,986 items of newsletter map of 2,000" in preview

    api, batch = Api(), run.operation("newsletter")
    listed = api.all(f"/executions/{run.id}/operations")
    assert listed[0]["size"] == 2000
    assert {row["index"] for row in listed if row["parent"] == batch.id} == set(range(14))
    assert api.post(f"/executions/{run.id}/retry", {"dry_run": True}).data["never_run"] == {batch.id: 1986}


@pytest.mark.parametrize("nesting", NestingType)
def test_a_map_from_before_sizes_were_recorded_claims_no_size(scenes, admin, nesting):
    run = mailing(scenes, nesting)
    run.row.operations.update(options=None)
    said = text_of(admin.get(url(run)))
    assert "map, 14 begun" in said
    assert "never run" not in said


@pytest.mark.parametrize("nesting", NestingType)
def test_a_success_says_how_many_items_did_not_succeed(scenes, admin, nesting):
    run = mailing(scenes, nesting, throws=False)
    got = Api().get(f"/executions/{run.id}").data
    assert (got["status"], got["failed_items"], got["unfinished_items"]) == ("SUCCEEDED", 1, 1986)
    assert got["explanation"].endswith(", but in `newsletter` 1 item failed and 1,986 items never finished.")
    assert 'class="card summary warn"' in admin.get(url(run)).text


def test_the_api_says_that_a_wait_will_time_out_first(scenes):
    got = Api().get(f"/executions/{scenes.sleeping(30 * 86400, execution_timeout=86400).id}").data
    assert got["will_time_out"]
    assert (
        got["explanation"] == "Waiting in `cool off`; it will time out first, in 1 d, as the wait's end is 30 d away."
    )


def test_a_child_says_who_stopped_and_retried_it_and_why(engine, scenes, admin):
    parent = scenes.family()
    (child,) = parent.children
    confirm(admin, parent, "stop/", children="on", reason="Wrong address")
    assert "by admin, through an execution that invoked it: Wrong address." in text_of(admin.get(url(child)))
    confirm(admin, parent, "retry/", reason="Address mended")
    said = text_of(admin.get(url(child, "audit/")))
    assert f"through dispatch / {parent.row.name} Wrong address" in said
    assert f"through dispatch / {parent.row.name} Address mended" in said
    assert "Retried 1 time, by admin" in said


def test_the_audit_tab_names_operations_and_lengths_of_time(scenes, admin):
    run = scenes.sleeping()
    actions.extend_deadline(ADMIN, run.id, 2 * 86400)
    actions.wake(ADMIN, run.id, operation_id=run.operation("cool off").id)
    said = text_of(admin.get(url(run, "audit/")))
    assert "Extend deadline · by 2 d" in said
    assert "Wake · cool off" in said


def test_retry_is_not_advised_where_it_would_run_nothing(engine, scenes, admin):
    def compensating(event, context):
        try:
            context.step(scenes.charge, name="charge", config=NO_RETRY)
        except Exception:
            scenes.step(context, "release the seats")
            raise

    page = admin.get(url(scenes.start(compensating)))
    assert "Retry would run no operation again" in text_of(page)
    assert 'id="do-retry" class="button"' in page.text
    assert "Retry carries on from there" in text_of(admin.get(url(scenes.declined())))

    never_invoked = actions.stop(ADMIN, actions.start(ADMIN, "checkout").execution.id)
    assert "Retry carries on" in text_of(admin.get(url(never_invoked)))
    assert "end the same way" not in text_of(admin.get(url(never_invoked, "retry/")))


def test_crashed_attempts_show_and_a_retry_divides_them(engine, scenes, admin):
    def work():
        if scenes.calls["crash"] < 6:
            scenes.crash()
        return "done"

    def fragile(event, context):
        # A step begins before its start is recorded, and a crash that early leaves no trace of it.
        return context.step(lambda: eventually(lambda: Operation.objects.exists(), 10, "the start") and work(), "work")

    run = scenes.start(fragile)
    engine.run(run.id)
    assert run.status == "FAILED"
    engine.retry(run)
    step = run.operation("work").id
    attempts = Api().get(f"/executions/{run.id}/operations/{step}").data["attempts"]
    assert [row["outcome"] for row in attempts] == ["CRASHED"] * 6 + ["SUCCEEDED"]
    assert [bool(row["retried_at"]) for row in attempts] == [False] * 5 + [True, False]
    page = admin.get(url(run), {"op": step})
    said = text_of(page).partition("Attempts")[2]
    assert [part.count("Crashed") for part in said.split("Retried by an operator")] == [1, 5]
    assert page.text.count('<rect class="divider') == 1


def test_the_first_step_after_a_crash_says_that_it_may_have_run_unrecorded(engine, scenes, admin):
    def fragile(event, context):
        context.step(lambda: clock.advance(1), "before")
        if not scenes.calls["crash"]:
            scenes.crash()  # it leaves the same record as a crash in the first moment of the next step
        context.step(lambda: clock.advance(1), "next")
        context.step(lambda: clock.advance(1), "later")

    run = scenes.start(fragile)
    engine.run(run.id)
    pages = [admin.get(url(run), {"op": run.operation(name).id}) for name in ("before", "next", "later")]
    assert ["may have begun then too" in page.text for page in pages] == [False, True, False]


def test_a_callback_answered_during_a_pause_is_not_shown_as_waiting(scenes, admin):
    run = scenes.callback()
    actions.pause(ADMIN, run.id)
    actions.succeed_callback(ADMIN, run.callbacks[0], "1")
    page = admin.get(url(run), {"op": run.operation("signature").id})
    assert page.context["waterfall"].rows[0].status.label == page.context["panel"]["status"].label == "Answered"
    assert "Resolve callback" not in page.text


def test_the_panel_gives_the_source_line_and_compares_with_the_usual(engine, scenes, admin):
    run = scenes.callback()
    address = url(run, f"?op={run.operation('signature').id}")
    assert "Source tests/views/scenes.py:" in text_of(admin.get(address))
    assert "Usually" not in text_of(admin.get(address))
    earlier = [engine.start(run.row.function, {}) for _ in range(20)]
    engine.advance(600)
    for each in earlier:
        actions.succeed_callback(ADMIN, each.callbacks[0], "1")
        engine.run(each.id)
    statistics.tally()
    # Real time passes too, so there may be some seconds more.
    usually = r"Usually 10 min( \d+ s)? \(p95 10 min( \d+ s)?, 20 runs in 7 d\) Source"
    assert re.search(usually, text_of(admin.get(address)))
    engine.advance(1300)
    assert "Slower than 95% of runs, at 3 times the usual" in text_of(admin.get(address))
