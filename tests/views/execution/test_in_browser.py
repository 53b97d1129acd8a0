"""The execution page in Chromium. Any console error, a breach of the Content-Security-Policy included, fails a test."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from durable_admin import request_approval
from executions.database.rows import clone
from executions.models import Event, Execution, LogLine
from executions.services import actions
from tests.support.browser import PHONE, assert_accessible
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN
from tests.views.scenes import act, url

pytestmark = pytest.mark.slow


def test_pause_resume_extend_wake_and_stop(engine, scenes, tab):
    run = scenes.retrying()
    page, deadline = tab(url(run), "operator"), run.row.deadline
    why = page.locator("#why")
    expect(why).to_contain_text("charge failed once (CardDeclined); next try in")
    assert_accessible(page)

    act(page, "Pause", "Pause", Reason="Provider is down")
    expect(why).to_contain_text("Provider is down")
    act(page, "Resume", "Resume")
    act(page, "Extend the deadline", "Extend", more=True, **{"Extend by": "2"})
    assert (run.row.deadline - deadline).days == 2
    act(page, "Wake now", "Wake now")
    engine.settle()
    expect(why).to_contain_text("failed twice")
    act(page, "Stop", "Stop", Reason="Customer left")
    expect(why).to_contain_text("Stopped at charge by operator: Customer left")
    expect(page.locator("[data-live]")).to_have_count(0)


def test_retry_rerun_and_start_again(engine, scenes, tab):
    run = scenes.declined()
    page = tab(url(run), "operator", color_scheme="dark")
    page.get_by_role("link", name="Retry", exact=True).click()
    expect(page.locator("#plan-again")).to_contain_text("charge")
    expect(page.locator("#plan-kept")).to_contain_text("reserve")
    assert_accessible(page)
    page.keyboard.press("Escape")
    scenes.declining = False
    act(page, "Retry", "Retry")
    engine.settle()
    expect(page.locator("#status")).to_have_text("Succeeded")

    page.get_by_role("link", name="confirm").click()
    act(page, "Re-run from here", "Re-run")
    engine.settle()
    assert scenes.calls == {"reserve": 1, "charge": 2, "confirm": 2}

    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Start again with edited input").click()
    assert json.loads(page.locator("dialog textarea").input_value()) == {"customer": {"id": 42}}


def test_an_interrupted_payment_needs_a_decision(engine, scenes, tab):
    run = scenes.interrupted()
    page = tab(url(run))
    page.get_by_role("link", name="Record its result").click()
    page.get_by_label("Reason").fill("Asked the bank")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Decide about the interrupted step")
    expect(page.get_by_label("Reason")).to_have_value("Asked the bank")
    page.get_by_label("Result of pay").fill('{"charge": "first"}')
    with page.expect_navigation():
        page.get_by_role("button", name="Retry").click()
    engine.settle()
    assert (run.result, scenes.calls["pay"]) == ({"charge": "first"}, 1)
    expect(page.locator("#operations")).to_contain_text("recorded by hand")


def test_export_mark_hold_and_delete(scenes, tab):
    run = scenes.declined()
    page = tab(url(run))
    page.get_by_text("More", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as JSON").click()
    assert str(run.id) in Path(download.value.path()).read_text()
    act(page, "Mark handled", "Mark handled", more=True)
    act(page, "Hold", "Hold", more=True)
    expect(page.locator("#purge")).to_contain_text("not while on hold")
    assert run.row.handled_at
    act(page, "Release the hold", "Release", more=True)
    act(page, "Delete", "Delete", more=True)
    assert not Execution.objects.exists()


def test_live_refresh_keeps_selection_folding_and_typing(engine, scenes, tab):
    def staged(event, context):
        scenes.step(context, "first", {"nested": {"number": 2**63 - 1}})
        context.parallel([lambda branch: scenes.step(branch, "inner")], name="group")
        context.wait(3600, name="pause")
        scenes.step(context, "second")
        context.wait(3600)

    run = scenes.start(staged)
    page = tab(url(run), permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="What is inside group").click()
    expect(page.get_by_role("link", name="inner")).to_have_count(0)
    page.get_by_role("link", name="first", exact=True).click()
    panel = page.get_by_label("Selected operation")
    panel.get_by_role("button", name="Copy the result").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == '{"nested": {"number": 9223372036854775807}}'
    panel.get_by_text("nested").click()
    page.get_by_role("link", name="Stop").click()
    page.get_by_label("Reason").fill("Half ty")

    engine.advance(3601)
    expect(page.locator("#operations")).to_contain_text("second")
    expect(page.get_by_label("Reason")).to_have_value("Half ty")
    page.keyboard.press("Escape")
    expect(panel.get_by_text("9223372036854775807")).to_be_hidden()
    expect(page.locator("#operations")).not_to_contain_text("inner")
    expect(tab(page.url).get_by_label("Selected operation")).to_contain_text("9223372036854775807")
    page.go_back()
    expect(panel).to_have_count(0)


def test_the_timeline_by_keyboard_and_on_a_phone(scenes, tab):
    run = scenes.mapped(130, failing={40})
    page = tab(url(run), viewport=PHONE)
    page.get_by_role("link", name="newsletter", exact=True).focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Selected operation")).to_be_focused()
    expect(page.get_by_label("Selected operation")).to_contain_text("Item 40 is bad.")
    assert_accessible(page)
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="send")).to_be_focused()
    page.get_by_role("link", name="Last page").click()
    expect(page.get_by_role("link", name="map-item-129", exact=True)).to_be_visible()


def test_fifty_thousand_events_and_log_lines_load_by_pages(scenes, tab):
    run = scenes.sleeping()
    model = run.events[-1]
    events = [clone(model) for _ in range(model.number, 50_000)]
    for number, event in enumerate(events, model.number + 1):
        event.number = number
    Event.objects.bulk_create(events)
    lines = (LogLine(execution_id=run.id, at=model.at, level="INFO", message=f"line {n}.") for n in range(50_000))
    LogLine.objects.bulk_create(lines)

    page = tab(url(run, "history/"))
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#event-101")).to_be_visible()
    expect(page.locator(".events > li")).to_have_count(100)
    page.get_by_role("link", name="Newest first").click()
    expect(page.locator("#event-50000")).to_be_visible()
    page.get_by_role("link", name="Logs").click()
    expect(page.locator(".log-lines > li")).to_have_count(100)
    page.get_by_label("Text to find").fill(" LINE 49999. ")
    page.keyboard.press("Enter")
    expect(page.locator(".log-lines > li")).to_have_count(1)
    assert_accessible(page)


def test_markup_stays_text(engine, scenes, tab):
    markup = "\"'></textarea></svg><img src=x id=injected><script>alert(1)</script>" + "w" * 80

    def marked(event, context):
        def fail(step):
            step.logger.info(markup)
            raise type(markup, (Exception,), {})(markup)

        context.run_in_child_context(lambda child: scenes.step(child, markup, {markup: [markup]}), name=markup)
        field = {"title": markup, "description": markup, "enum": [markup], "default": markup}
        request_approval(context, markup, details=markup, schema={"properties": {markup: field}}, name=markup)
        context.step(fail, name=markup, config=NO_RETRY)

    run = scenes.start(marked, {markup: markup})
    page = tab("/approvals/", viewport=PHONE)

    def check(*addresses):
        for address in addresses:
            page.goto(address)
            expect(page.locator("main")).to_contain_text("<img src=x id=injected>")
            assert page.locator("#injected, main script").count() == 0, address
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address

    check("/approvals/", f"/approvals/{run.callbacks[0]}/", url(run), url(run, f"?op={run.operations[1].id}"))
    actions.succeed_callback(ADMIN, run.callbacks[0], "{}", markup)
    engine.settle()
    check("/approvals/decided/", *(url(run, rest) for rest in ("", "history/", "logs/", "audit/", "retry/")))
