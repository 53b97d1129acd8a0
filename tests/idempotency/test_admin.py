"""Searching, releasing and erasing keys, through the API and the page."""

import pytest
from playwright.sync_api import expect

from durable_admin import idempotent
from executions.database import clock
from executions.models import AuditEntry, IdempotencyKey
from executions.retention import purge
from tests.support.api import Api
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.dialogs import submit


@idempotent(key="id", scope="mail.send")
def send(message):
    return message.get("reply")


@pytest.fixture
def order(engine):
    @engine.function(idempotency_key="order", retention_days=1, idempotency_expires_after=5 * 86400)
    def checkout(event, context):
        return context.step(lambda: send({"id": "receipt-7"}))

    send({"id": "<b>Newsletter</b>", "reply": "first"})
    engine.complete("checkout", {"order": 1007}, name="order-1007")
    return engine.start("checkout", {"order": 1007})


def found(api, **query):
    return [item["key"] for item in api.all("/idempotency-keys", limit=2, **query)]


def test_keys_show_their_state_expiry_duplicates_and_execution(order):
    api = Api("viewer")
    (key,) = api.all("/idempotency-keys", kind="function")
    assert (key["key"], key["state"], key["duplicates"], key["execution"]) == ("1007", "finished", 1, str(order.id))
    assert key["expires_at"] > key["finished_at"]
    assert api.get(f"/idempotency-keys/{key['id']}").data == key


def test_search(order):
    api = Api("viewer")
    assert found(api) == ["receipt-7", "1007", "<b>Newsletter</b>"]
    assert found(api, q=" NEWS ") == ["<b>Newsletter</b>"]
    assert found(api, q="mail") == found(api, scope="Mail.Send") == found(api, kind="Decorator")
    assert found(api, execution=order.id) == ["receipt-7", "1007"]
    assert found(api, state="In progress") == found(api, q="%") == []
    for bad in ({"kind": "x"}, {"state": "x"}, {"execution": "x"}, {"q": "x" * 2000}, {"cursor": "x"}):
        assert api.get("/idempotency-keys", **bad).status_code == 400
    for bad in ("x", "9" * 30, "-1", "²"):
        assert api.get(f"/idempotency-keys/{bad}").status_code == 404


def test_a_keys_text_goes_with_its_execution_but_the_whole_key_still_finds_it(order):
    api = Api("viewer")
    clock.advance(2 * 86400)
    assert found(api, q="100") == []
    assert found(api, q="1007") == [None]
    purge.work()
    assert found(api, q="1007") == [None]
    clock.advance(4 * 86400)
    assert found(api, q="1007") == []


def test_grants_limit_what_is_seen(order):
    assert found(Api("viewer", "own", functions=["checkout"])) == ["receipt-7", "1007"]
    blind = Api("viewer", "blind", sees_data=False)
    assert {(item["key"], item["digest"]) for item in blind.all("/idempotency-keys")} == {(None, "")}
    assert blind.get("/idempotency-keys", q="1007").status_code == 403
    assert b"1007</span>" not in signed_in("viewer", sees_data=False).get("/idempotency/").content
    assert Api("approver").get("/idempotency-keys").status_code == 403
    outside = IdempotencyKey.objects.get(execution=None).id
    assert Api("admin", functions=["checkout"]).post(f"/idempotency-keys/{outside}/release").status_code == 404


def test_only_an_admin_releases_a_key_and_it_is_audited(engine, order):
    key_id = IdempotencyKey.objects.get(kind="function").id
    path = f"/idempotency-keys/{key_id}/release"
    assert Api("operator").post(path).status_code == 403
    assert signed_in("operator").post(f"/idempotency/{key_id}/release/").status_code == 403
    admin = Api()
    assert admin.post(path, {"reason": "Ordered again"}).status_code == 204
    assert admin.post(path).status_code == 404
    entry = AuditEntry.objects.get(action="release_key")
    assert (entry.actor, entry.reason, entry.execution_id) == ("key:admin", "Ordered again", order.id)
    assert engine.start("checkout", {"order": 1007}).id != order.id


def test_a_release_says_that_a_chosen_name_still_holds_the_execution(engine, order):
    engine.complete("checkout", {"order": 8})
    named, unnamed = IdempotencyKey.objects.filter(kind="function").order_by("id")
    client = signed_in()
    assert "still holds" not in client.get(f"/idempotency/{unnamed.id}/release/").text
    assert Api().get(f"/idempotency-keys/{named.id}").data["name_in_use"] == "order-1007"
    dialog = client.get(f"/idempotency/{named.id}/release/")
    assert "The name <code>order-1007</code> still holds the first execution" in dialog.text
    submit(client, dialog)
    assert "unless it is sent under the first execution" in client.get("/idempotency/").text
    assert engine.start("checkout", {"order": 1007}, name="order-1007").id == order.id


def test_a_release_is_refused_with_a_fresh_preview_if_the_key_was_erased_meanwhile(order):
    key, client = IdempotencyKey.objects.get(execution=None), signed_in()
    dialog = client.get(f"/idempotency/{key.id}/release/")
    Api().post(f"/idempotency-keys/{key.id}/erase")
    fresh = submit(client, dialog)
    assert (fresh.status_code, "Its data was erased" in fresh.text) == (409, True)
    assert submit(client, fresh).status_code == 302


def test_an_erased_key_ends_duplicates_without_a_result(order, caplog):
    key_id = IdempotencyKey.objects.get(execution=None).id
    reply = Api().post(f"/idempotency-keys/{key_id}/erase")
    assert (reply.data["state"], reply.data["key"]) == ("erased", None)
    assert send({"id": "<b>Newsletter</b>", "reply": "second"}) is None
    assert "its result is gone" in caplog.text


def test_the_page_searches_and_releases(order, tab):
    page = tab("/idempotency/")
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("link", name="order-1007").first).to_have_attribute("href", f"/executions/{order.id}/")
    assert_accessible(page)
    page.get_by_role("searchbox").fill("newsletter")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Release").click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>Newsletter</b>")
    assert_accessible(page)
    page.get_by_role("button", name="Release key").click()
    expect(page.get_by_text("No key matches")).to_be_visible()
    assert send({"id": "<b>Newsletter</b>", "reply": "second"}) == "second"


def test_the_page_on_a_phone_offers_a_viewer_no_action(order, tab):
    page = tab("/idempotency/", "viewer", viewport=PHONE, color_scheme="dark")
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("link", name="Release")).to_have_count(0)
    assert_accessible(page)
