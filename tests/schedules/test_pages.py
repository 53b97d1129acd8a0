import pytest
from playwright.sync_api import expect

from executions.models import Execution
from executions.services import schedules
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.dialogs import submit
from tests.support.runs import ADMIN


def test_the_list_says_when_how_it_went_and_what_was_missed(world):
    world.make(function="slow", tz="Asia/Tokyo")
    world.passes(hours=2)
    world.jump(hours=4)
    world.passes(seconds=1)
    page = signed_in("viewer").get("/schedules/").text

    assert "At the start of every hour (Asia/Tokyo)" in page
    assert all(f"Mon 2 Jan 2040, {hour}:00 JST" in page for hour in range(16, 21))
    assert all(text in page for text in ("10:00 JST: Succeeded", "11:00 JST: Skipped", "3 missed", "No scheduler"))
    assert "Run now" not in page


@pytest.mark.parametrize("action", ["run", "pause", "delete", "edit"])
def test_a_dialog_is_refused_if_someone_else_was_quicker(world, action):
    schedule, user = world.make(), signed_in("operator")
    dialog = user.get(f"/schedules/{schedule.id}/{action}/")
    schedules.edit(ADMIN, schedule.id, {"cron": "@weekly"})

    reply = submit(user, dialog, cron="@daily")
    assert reply.status_code == 409
    assert "At 00:00 on Sunday" in reply.text
    assert [(row.cron, row.paused_at) for row in world.schedules] == [("@weekly", None)]
    assert not Execution.objects.exists()


def test_a_form_that_is_sent_twice_acts_once(world):
    user = signed_in("operator")
    form = user.get("/schedules/new/")
    replies = [submit(user, form, function="report", cron="@daily", overlap="allow") for _ in range(2)]
    (schedule,) = world.schedules
    dialog = user.get(f"/schedules/{schedule.id}/run/")
    replies += [submit(user, dialog) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [302, 409, 302, 409]
    assert Execution.objects.count() == 1


def test_a_backfill_queues_what_its_preview_showed(world):
    schedule, user = world.make(), signed_in("operator")
    schedules.pause(ADMIN, schedule.id)
    preview = submit(user, user.get(f"/schedules/{schedule.id}/backfill/"), since="3 h", until="")
    assert "3 ticks will run" in preview.text
    assert "2 ticks will run" in submit(user, preview, since="2 h", until="").text
    assert world.outcomes == []

    world.jump(hours=2)
    assert submit(user, preview, since="3 h", until="").status_code == 302
    assert world.outcomes == [(hour, "QUEUED") for hour in ("22:00", "23:00", "00:00")]


def test_a_user_who_may_not_see_payloads_neither_sees_nor_loses_the_input(world):
    schedule, user = world.make(input='"secret"'), signed_in("operator", sees_data=False)
    form = user.get(f"/schedules/{schedule.id}/edit/")
    assert "secret" not in form.text + user.get(f"/schedules/{schedule.id}/").text
    assert 'name="input"' not in form.text
    submit(user, form, cron="@daily")
    assert [(row.cron, row.input) for row in world.schedules] == [("@daily", '"secret"')]


def test_making_and_backfilling_a_schedule_in_a_browser(world, tab):
    page = tab("/schedules/", "operator")
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Function").select_option("report")
    page.get_by_label("When").fill("61 2 * * *")
    expect(page.locator("#times")).to_contain_text("its minute field is not valid")
    page.get_by_label("When").fill("30 2 * * *")
    page.get_by_label("Time zone").fill("europe/paris")
    expect(page.locator("#times")).to_contain_text("Mon 2 Jan 2040, 02:30 CET")
    page.get_by_role("button", name="Save schedule").dblclick()

    page.locator("#backfill").click()
    page.get_by_label("From").fill("3 d")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Run 3 ticks").click()
    expect(page.get_by_text("Queued 3 ticks.")).to_be_visible()
    world.passes(seconds=1)
    expect(page.locator("#history").get_by_text("Succeeded")).to_have_count(3)
    assert len(world.schedules) == 1
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    page.goto("/schedules/")
    assert_accessible(page)
