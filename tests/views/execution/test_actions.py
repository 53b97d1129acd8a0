"""Each action as a plain form, with no script."""

from datetime import timedelta

import pytest

from executions.models import AuditEntry, Execution
from executions.services import actions
from tests.support.browser import signed_in
from tests.support.engine import AT_MOST_ONCE
from tests.support.runs import ADMIN
from tests.views.scenes import confirm, text_of, url


def retry(client, run, query="", **fields):
    return confirm(client, run, f"retry/{query}", **fields)


def test_stop_leaves_children_running_unless_told(scenes, admin):
    alone, whole = scenes.family(), scenes.family()
    confirm(admin, alone, "stop/", reason=" Wrong address\r\n")
    confirm(admin, whole, "stop/", children="on")
    assert [run.status for run in (alone, *alone.children)] == ["STOPPED", "RUNNING"]
    assert [run.status for run in (whole, *whole.children)] == ["STOPPED", "STOPPED"]
    assert alone.error["ErrorMessage"] == "Wrong address"
    assert "admin Stop Wrong address" in text_of(admin.get(url(alone, "audit/")))


def test_a_step_that_outlives_a_stop_can_be_killed(engine, scenes, admin):
    run = scenes.sleeping()
    actions.wake(ADMIN, run.id)
    engine.claim()
    confirm(admin, run, "stop/")
    page = admin.get(url(run))
    assert "Kill the running step" in text_of(page)
    assert b"data-live" in page.content
    confirm(admin, run, "stop/", kill="on")
    assert run.row.kill


def test_a_refused_form_keeps_what_was_typed(scenes, admin):
    run = scenes.sleeping()
    page = confirm(admin, run, "extend/", amount="1,5,0", unit="hours", reason="Bank holiday")
    assert page.status_code == 400
    assert "Give a number" in text_of(page)
    for kept in ('value="1,5,0"', "<option selected>hours", 'value="Bank holiday"'):
        assert kept in page.content.decode()
    assert "the limit is 1,024" in text_of(confirm(admin, run, "stop/", reason="x" * 2000))
    assert run.status == "RUNNING"


def test_extend(scenes, admin):
    run = scenes.sleeping()
    before = run.row.deadline
    confirm(admin, run, "extend/", amount=" 1.5 ", unit="hours")
    assert run.row.deadline - before == timedelta(minutes=90)
    assert "366 days" in text_of(confirm(admin, run, "extend/", amount="999999999", unit="days"))


def test_looking_at_a_form_does_nothing(scenes, admin):
    run = scenes.sleeping()
    for action in ("stop", "pause", "resume", "wake", "extend", "handled", "hold", "release", "delete"):
        assert admin.get(url(run, f"{action}/")).status_code == 200
    assert list(AuditEntry.objects.values_list("action", flat=True)) == ["start"]


def test_roles(scenes):
    run, viewer, operator = scenes.interrupted(), signed_in("viewer"), signed_in("operator")
    assert "retry/" not in viewer.get(url(run)).content.decode()
    assert viewer.post(url(run, "retry/")).status_code == 403
    assert operator.post(url(run, "delete/")).status_code == 403
    assert retry(operator, run, **{f"result-{run.operation('pay').id}": "1"}).status_code == 403
    assert signed_in("approver").get(url(run)).status_code == 403
    assert run.status == "FAILED"


def test_the_preview_lists_what_a_rerun_keeps_discards_and_repeats(engine, scenes, admin):
    scenes.declining = False
    run = scenes.declined(AT_MOST_ONCE)
    query = f"?from={run.operation('charge').id}"
    said = text_of(admin.get(url(run, f"retry/{query}")))
    for part in ("Runs again 1 charge", "Discarded 1 confirm", "Kept 1 reserve", "has already run: charge"):
        assert part in said
    retry(admin, run, query)
    engine.settle()
    assert scenes.calls == {"reserve": 1, "charge": 2, "confirm": 2}


def test_the_preview_says_when_nothing_would_run_again(engine, admin):
    engine.function(lambda event, context: 1 / 0, name="own")
    assert "No operation runs again" in text_of(admin.get(url(engine.start("own"), "retry/")))


def test_a_result_by_hand_must_be_json(engine, scenes, admin):
    run = scenes.interrupted()
    box = f"result-{run.operation('pay').id}"
    refused = text_of(retry(admin, run, **{box: "{charge: 1}"}))
    assert "not valid JSON" in refused
    assert "{charge: 1}" in refused
    retry(admin, run, **{box: '\ufeff{"charge":\r\n 9223372036854775807}\r\n'})
    engine.settle()
    assert (run.result, scenes.calls["pay"]) == ({"charge": 2**63 - 1}, 1)


def test_recording_a_failure_that_the_handler_got_past_reruns_from_it(engine, scenes, admin):
    run = scenes.flat(3, failing={1})
    step = run.operation("post 1").id
    assert "Discarded 1 post 2" in text_of(admin.get(url(run, f"retry/?record={step}")))
    retry(admin, run, f"?record={step}", **{f"result-{step}": "7"})
    engine.settle()
    assert (run.status, run.result_of("post 1")) == ("SUCCEEDED", 7)


def test_retry_on_another_version(engine, scenes, admin):
    run = scenes.declined(version=1)
    scenes.declining = False
    scenes.declined(version=2)
    assert [version.version for version in admin.get(url(run, "retry/")).context["versions"]] == ["2"]
    retry(admin, run, version="2")
    engine.settle()
    assert (run.status, run.row.version) == ("SUCCEEDED", "2")


@pytest.mark.parametrize("action", ["pause", "resume", "wake", "stop"])
def test_an_action_that_comes_too_late_says_so(scenes, admin, action):
    page = admin.post(url(scenes.declined(), f"{action}/"))
    assert page.status_code == 409
    assert "It has already ended. charge failed" in text_of(page)


def test_releasing_a_hold_past_retention_leads_to_the_list(engine, scenes):
    run = scenes.declined(retention_days=1)
    actions.set_hold(ADMIN, run.id, True)
    engine.advance(2 * 86400)
    admin = signed_in()
    assert "it goes at once" in text_of(admin.get(url(run, "release/")))
    assert confirm(admin, run, "release/").url == "/executions/"
    assert not Execution.objects.get().on_hold
