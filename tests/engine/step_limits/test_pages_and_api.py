"""What operators see of a limit, and how an admin changes it."""

import pytest
from playwright.sync_api import expect

from executions.database import clock
from executions.models import AuditEntry
from executions.services import actions
from tests.support.api import Api
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.dialogs import submit
from tests.support.runs import ADMIN
from tests.support.scan import tables_holding

TENANT = "marker-<b>acme"


@pytest.fixture
def runs(provider):
    """One has run, and three wait: two of `job` with one of `other` between them."""
    provider.allows(rate=1, per=3600)
    provider.function("other")
    return [provider.start(who, name, tenant=TENANT) for who, name in enumerate(["job", "job", "other", "job"])]


def test_a_waiter_says_why_and_how_many_are_ahead_and_is_not_overdue(engine, runs):
    engine.advance(600)
    api, page = Api(), signed_in().get(f"/executions/{runs[3].id}/").text
    said = api.get(f"/executions/{runs[3].id}").data["explanation"]
    assert said.startswith("`call` has waited 10 min")
    assert said.endswith(f"for the limit `model`, which allows 1 an hour for `{TENANT}`; 2 ahead of it.")
    assert "2 ahead of it at the limit model" in page
    assert "Attempt" not in page
    assert len(api.all("/executions", waiting_for="limit")) == 3
    assert "Overdue:" not in signed_in(username="second").get("/executions/").text

    actions.stop(ADMIN, runs[1].id)
    assert "next in line" in api.get(f"/executions/{runs[2].id}").data["explanation"]
    engine.advance(3100)
    assert "Waited for the limit model, 1 h" in signed_in(username="third").get(f"/executions/{runs[2].id}/").text


def test_a_waiter_says_when_no_scheduler_is_there_to_call_it(runs):
    clock.advance(7200)
    assert "No scheduler is alive" in signed_in().get(f"/executions/{runs[1].id}/").text


def test_the_api_and_the_metrics_show_use_queue_and_wait(engine, runs):
    engine.advance(600)
    api = Api("viewer")
    (limit,) = api.all("/limits")
    shown = {"name": "model", "rate": 1, "per": 3600, "concurrency": None, "begun": 1, "running": 0, "waiting": 3}
    assert limit == limit | shown | {"functions": ["job", "other"]}
    metrics = api.client.get("/metrics").text
    assert 'durable_limit_waiting{limit="model"} 3.0' in metrics
    assert 'durable_limit_longest_wait_seconds{limit="model"} 6' in metrics
    assert "marker" not in metrics


def test_an_admin_overrides_a_bound_and_null_goes_back(engine, provider, runs):
    api = Api()
    changed = api.patch("/limits/model", {"rate": 3, "reason": "A larger plan"}).data
    assert (changed["rate"], changed["in_code"]["rate"], changed["overridden"]) == (3, 1, ["rate"])
    engine.settle()
    assert provider.callers == [0, 1, 2]
    assert api.patch("/limits/model", {"rate": None}).data["rate"] == 1
    entry = AuditEntry.objects.filter(action="change_limit").order_by("id").first()
    assert (entry.reason, entry.details) == ("A larger plan", {"limit": "model", "set": {"rate": 3}})

    for body in ({}, {"rate": 0}, {"rate": 1.5}, {"rate": True}, {"per": 0}, {"concurrency": -1}, {"rat": 1}):
        assert api.patch("/limits/model", body).status_code in (400, 422), body
    assert api.patch("/limits/model", {"per": 0.5}).data["per"] == 0.5
    assert api.patch("/limits/absent", {"rate": 1}).status_code == 404
    assert Api("operator").patch("/limits/model", {"rate": 9}).status_code == 403
    assert Api("admin", "narrow", functions=["job"]).patch("/limits/model", {"rate": 9}).status_code == 403


def test_a_narrowed_user_learns_neither_the_key_nor_of_other_functions(engine, runs):
    blind, path = signed_in("viewer", "blind", sees_data=False), f"/executions/{runs[3].id}"
    for address in ("/limits/", f"{path}/", f"{path}/?op={runs[3].operation('call').id}"):
        assert "model" in (page := blind.get(address).text)
        assert "marker" not in page
    api = Api("viewer", "blind", sees_data=False)
    assert "marker" not in str([api.get(address).data for address in ("/limits", path, f"{path}/operations")])

    narrow = Api("viewer", "narrow", functions=["job"])
    (limit,) = narrow.all("/limits")
    assert (limit["functions"], limit["waiting"], limit["begun"]) == (["job"], 2, None)
    assert "1 ahead of it in the functions that you can see" in narrow.get(path).data["explanation"]
    assert Api("viewer", "stranger", functions=["unrelated"]).get("/limits/model").status_code == 404
    assert "model</strong>" not in signed_in("viewer", "stranger", functions=["unrelated"]).get("/limits/").text


def test_a_key_is_stored_only_with_its_executions(engine, runs):
    assert tables_holding("marker-") == {"event", "operation"}
    for run in runs[1:]:
        actions.stop(ADMIN, run.id)
    for run in runs:
        actions.delete(ADMIN, run.id)
    assert tables_holding("marker-") == set()
    assert Api().get("/limits/model").data["waiting"] == 0


def test_a_stale_dialog_does_not_undo_a_colleagues_change(runs):
    client, api = signed_in(), Api()
    dialog = client.get("/limits/model/change/")
    api.patch("/limits/model", {"concurrency": 0})
    assert "has changed since you opened" in submit(client, dialog, rate="5").text
    assert submit(client, client.get("/limits/model/change/"), rate=" 1 000 ", per="1 min").status_code == 302
    assert [api.get("/limits/model").data[name] for name in ("rate", "per", "concurrency")] == [1000, 60, None]


def test_the_page_in_a_browser(engine, runs, tab):
    page = tab("/limits/")
    expect(page.locator("#limit-queues")).to_contain_text(TENANT)
    page.get_by_role("link", name="Change model").click()
    page.get_by_label("Rate").fill("0")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("set concurrency to 0")
    assert_accessible(page)
    page.get_by_label("Rate").fill("")
    page.get_by_label("Concurrency").fill("0")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#limit-model")).to_contain_text("Holds every step")
    page.set_viewport_size(PHONE)
    assert_accessible(page)
    assert AuditEntry.objects.filter(action="change_limit").count() == 1
