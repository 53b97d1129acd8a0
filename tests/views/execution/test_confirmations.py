"""A dialog does only what it showed, and is not refused for a change that does not matter to it."""

import threading

import pytest
from aws_durable_execution_sdk_python.config import MapConfig
from django.db import connection
from playwright.sync_api import expect

from executions.database import clock
from executions.engine.retrying.retry import Request
from executions.models import AuditEntry, Execution
from executions.services import actions
from tests.support.browser import signed_in
from tests.support.engine import AT_MOST_ONCE, NO_RETRY
from tests.support.runs import ADMIN
from tests.views.scenes import EVERY_40_SECONDS, confirm, open_dialog, text_of, url

CHANGED = "Nothing was done, because this changed"


def short_then_long(event, context):
    context.wait(100, name="short")
    context.wait(30 * 86400, name="long")


def refused(page):
    return page.status_code == 409 and CHANGED in text_of(page)


def test_wake_does_not_skip_a_wait_that_it_never_listed(engine, scenes, tab):
    run = scenes.start(short_then_long, execution_timeout=60 * 86400)
    page = tab(url(run), "operator")
    page.get_by_role("link", name="Wake now").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("the wait short")
    dialog.get_by_label("Reason").fill("Customer rang")
    engine.advance(101)
    dialog.get_by_role("button", name="Wake now").dblclick(delay=80)
    expect(dialog).to_contain_text(CHANGED)
    expect(dialog).to_contain_text("the wait long, due in 30 d")
    expect(dialog.get_by_label("Reason")).to_have_value("Customer rang")
    assert run.operation("long").status == "STARTED"
    with page.expect_navigation():
        dialog.get_by_role("button", name="Wake now").press("Enter")
    assert run.operation("long").status == "SUCCEEDED"
    assert AuditEntry.objects.filter(action="wake").count() == 1


def test_wake_goes_ahead_if_one_of_its_waits_has_ended_by_itself(engine, scenes, admin):
    def both(event, context):
        context.parallel([lambda branch: branch.wait(100, name="short"), lambda branch: branch.wait(9000, name="long")])

    run = scenes.start(both)
    wake = open_dialog(admin, run, "wake/")
    engine.advance(101)
    actions.extend_deadline(ADMIN, run.id, 60)
    assert wake().status_code == 302
    assert run.operation("long").status == "SUCCEEDED"


def test_ending_only_backoffs_ignores_new_waits_and_the_turnover_of_a_map(engine, scenes, admin):
    def item(context, number, *_):
        if number:
            return context.step(scenes.charge, name="charge", config=EVERY_40_SECONDS)
        return short_then_long(None, context)

    run = scenes.start(lambda event, context: context.map(range(3), item, config=MapConfig()), function="batch")
    assert "2 backoffs of charge" in text_of(admin.get(url(run, "wake/")))
    wake = open_dialog(admin, run, "wake/")
    engine.advance(101)
    assert refused(wake())
    assert wake(only_retries="on").status_code == 302
    assert run.operation("long").status == "STARTED"


def stop_and_retry(engine, run):
    if not run.row.ended:
        actions.stop(ADMIN, run.id)
    actions.retry(ADMIN, run.id, request=Request())
    engine.settle()


def pause_again(engine, run):
    actions.resume(ADMIN, run.id)
    clock.advance(1)
    actions.pause(ADMIN, run.id, "Another cause")


def hold_again(engine, run):
    for held in (False, True):
        actions.set_hold(ADMIN, run.id, held, "Another case")


@pytest.mark.parametrize(
    ("action", "scene", "prepare", "meanwhile"),
    [
        ("stop", "sleeping", None, stop_and_retry),
        ("pause", "sleeping", None, stop_and_retry),
        ("resume", "sleeping", lambda run: actions.pause(ADMIN, run.id), pause_again),
        ("extend", "sleeping", None, lambda engine, run: actions.extend_deadline(ADMIN, run.id, 3600)),
        ("wake", "retrying", None, lambda engine, run: engine.advance(41)),
        ("handled", "declined", None, stop_and_retry),
        ("release", "declined", lambda run: actions.set_hold(ADMIN, run.id, True), hold_again),
        ("delete", "declined", None, stop_and_retry),
        ("retry", "declined", None, stop_and_retry),
    ],
)
def test_a_stale_dialog_is_refused_and_its_fresh_one_works(engine, scenes, admin, action, scene, prepare, meanwhile):
    run, fields = getattr(scenes, scene)(), {"amount": "1", "unit": "hours"}
    if prepare:
        prepare(run)
    send = open_dialog(admin, run, f"{action}/")
    meanwhile(engine, run)
    revision = run.row.revision
    page = send(**fields)
    assert refused(page)
    assert refused(admin.post(url(run, f"{action}/"), fields))
    assert run.row.revision == revision
    assert admin.post(url(run, f"{action}/"), fields | {"seen": page.context["seen"]}).status_code == 302


@pytest.mark.parametrize("action", ["stop", "pause", "extend", "hold"])
def test_progress_does_not_refuse_an_action_on_the_whole_execution(engine, scenes, admin, action):
    run = scenes.start(short_then_long)
    send = open_dialog(admin, run, f"{action}/")
    engine.advance(101)
    assert send(amount="1", unit="hours").status_code == 302


def test_a_retry_ignores_a_hold_but_not_a_tick_given_for_another_plan(engine, scenes, admin):
    def payout(event, context):
        context.step(scenes.crash, name="pay", config=AT_MOST_ONCE)

    run = scenes.start(payout)
    send = open_dialog(admin, run, "retry/")
    actions.set_hold(ADMIN, run.id, True)
    actions.mark_handled(ADMIN, run.id)
    assert send(repeat_interrupted="on").status_code == 302
    engine.run(run.id)
    page = send(repeat_interrupted="on")
    assert refused(page)
    assert 'name="repeat_interrupted">' in page.text
    assert scenes.calls["crash"] == 2


def test_stop_names_the_children_and_refuses_others(engine, scenes, admin):
    def two(event, context):
        context.invoke("courier", {})
        context.invoke("payout", {})

    scenes.family()
    engine.function(short_then_long, name="payout")
    run = scenes.start(two)
    assert "1 of courier" in text_of(admin.get(url(run, "stop/")))
    stop = open_dialog(admin, run, "stop/")
    engine.advance(65)
    page = stop(children="on")
    assert refused(page)
    assert "1 of payout" in text_of(page)
    assert stop().status_code == 302
    assert [child.status for child in run.children] == ["SUCCEEDED", "RUNNING"]


def test_kill_cuts_off_only_a_step_that_it_named(scenes, admin):
    heard = []

    def busy(event, context):
        run = Execution.objects.get()
        context.step(lambda: heard.append(open_dialog(admin, run, "stop/")), name="render", config=AT_MOST_ONCE)
        context.step(lambda: heard.append(heard[0](kill="on")), name="charge", config=AT_MOST_ONCE)

    assert scenes.start(busy).status == "SUCCEEDED"
    assert refused(heard[1])
    assert "In flight now: charge" in text_of(heard[1])


def test_of_two_operators_who_extend_at_once_one_is_refused(scenes):
    run = scenes.sleeping()
    deadline, together, statuses = run.row.deadline, threading.Barrier(2), []

    def extend(send):
        together.wait()
        statuses.append(send(amount="1", unit="days").status_code)
        connection.close()

    forms = [open_dialog(signed_in("operator", name), run, "extend/") for name in ("first", "second")]
    threads = [threading.Thread(target=extend, args=[form]) for form in forms]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(statuses), (run.row.deadline - deadline).days) == ([302, 409], 1)


def test_deleting_a_child_warns_if_its_parent_needs_it(engine, scenes, admin):
    def tolerant(event, context):
        try:
            context.invoke("checkout", {})
        except Exception:
            context.step(scenes.charge, name="fall back", config=NO_RETRY)

    scenes.declined()
    needs = scenes.start(lambda event, context: context.invoke("checkout", {}), function="caller")
    got_past = scenes.start(tolerant)
    assert "can't then be retried" not in text_of(admin.get(url(got_past.children[0], "delete/")))
    (child,) = needs.children
    assert "can't then be retried. It can only be re-run" in text_of(admin.get(url(child, "delete/")))
    limited = text_of(signed_in("admin", "limited", functions=["checkout"]).get(url(child, "delete/")))
    assert "1 in a function that you may not see" in limited
    assert str(needs.id) not in limited
    confirm(admin, child, "delete/")
    assert "It can't be retried, because an execution that it invoked was deleted" in text_of(admin.get(url(needs)))
    assert "has been deleted" in text_of(admin.get(url(needs, "retry/")))


def test_a_rerun_from_an_invoke_offers_to_stop_the_child_that_still_runs(engine, scenes, admin):
    run = scenes.family()
    actions.stop(ADMIN, run.id)
    path = f"retry/?from={run.operation('deliver').id}"
    said = text_of(admin.get(url(run, path)))
    assert "A new child is started for deliver The earlier child is still running" in said
    confirm(admin, run, path, stop_children="on")
    engine.settle()
    assert [child.status for child in run.children] == ["STOPPED", "RUNNING"]


def test_a_rerun_from_an_invoke_says_when_the_idempotency_key_gives_the_same_child(engine, scenes, admin):
    engine.function(lambda event, context: "sent", name="courier", idempotency_key="parcel")
    run = scenes.start(lambda event, context: context.invoke("courier", {"parcel": 7}, name="send"), function="post")
    engine.run(run.id)
    path = f"retry/?from={run.operation('send').id}"
    assert "No new child is started for send" in text_of(admin.get(url(run, path)))
    confirm(admin, run, path)
    engine.run(run.id)
    assert (run.status, len(run.children)) == ("SUCCEEDED", 1)
