import pytest

from executions.database import clock
from executions.models import AuditEntry
from executions.models.purge import SearchTrace
from executions.retention import audit_entries
from executions.services import actions, audit_retention
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.runs import ADMIN

DAY, PAGE = 86400, "/settings/audit/retention/"


@pytest.fixture(autouse=True)
def functions(engine):
    engine.function(lambda event, context: None, name="note", search=["who"])
    engine.function(lambda event, context: context.invoke("note", {}), name="caller")


def sweep():
    while audit_entries.work():
        pass
    return sorted(AuditEntry.objects.exclude(action="create_key").values_list("action", flat=True))


def test_entries_are_kept_for_ever_until_an_admin_says_otherwise(engine, monkeypatch):
    monkeypatch.setattr(audit_entries, "_BATCH", 2)
    for _ in range(5):
        engine.start("note")
    clock.advance(4000 * DAY)
    engine.start("note")
    api = Api()
    assert (api.get("/audit/retention").data, sweep()) == ({"days": None}, ["start"] * 6)

    preview = api.patch("/audit/retention", {"days": 30, "dry_run": True}).data
    assert (preview["expiring"], sweep()) == (5, ["start"] * 6)
    assert api.patch("/audit/retention", {"days": 30, "reason": "Policy"}).data == preview | {"dry_run": False}
    assert sweep() == ["change_audit_retention", "start"]

    clock.advance(31 * DAY)
    assert sweep() == ["change_audit_retention"]
    assert AuditEntry.objects.get().details == {"days": 30, "days_before": "for ever", "expiring": 5}

    api.patch("/audit/retention", {"days": None})
    engine.start("note")
    clock.advance(31 * DAY)
    assert "start" in sweep()


def test_a_hold_keeps_the_entries_of_an_execution_and_its_children(engine, monkeypatch):
    monkeypatch.setattr(audit_entries, "_BATCH", 2)
    held = engine.complete("caller")
    actions.set_hold(ADMIN, held.id, True)
    AuditEntry.objects.create(at=clock.now(), action="export", execution_id=held.row.children.get().id)
    engine.start("note")
    clock.advance(3 * DAY)
    change = audit_retention.change(ADMIN, 1)
    assert (change.expiring, change.kept_by_hold) == (1, 3)
    assert sweep() == ["change_audit_retention", "export", "hold", "start"]


def test_the_hashes_that_led_an_erase_to_an_entry_go_with_it(engine):
    actions.delete(ADMIN, engine.start("note", {"who": 42}).id, "Asked for")
    assert SearchTrace.objects.exists()
    clock.advance(3 * DAY)
    audit_retention.change(ADMIN, 1)
    sweep()
    assert not SearchTrace.objects.exists()


def test_what_is_refused():
    api = Api()
    assert {api.patch("/audit/retention", body).status_code for body in ({"days": 0}, {"days": 10**9})} == {400}
    assert all(api.patch("/audit/retention", body).status_code in (400, 422) for body in ({}, {"days": True}))
    assert Api(name="limited", functions=["note"]).patch("/audit/retention", {"days": 1}).status_code == 403
    assert audit_entries.kept_days() is None


def test_the_dialog_previews_first_and_notices_another_admins_change(engine):
    engine.start("note")
    clock.advance(10 * DAY)
    admin = signed_in()
    assert "1 entry is deleted at once" in admin.post(PAGE, {"days": " 7 days "}).text
    assert audit_entries.kept_days() is None

    audit_retention.change(ADMIN, 365)
    assert admin.post(PAGE, {"days": "7", "shown": "None"}).status_code == 409
    assert [admin.post(PAGE, {"days": "7", "shown": "365"}).status_code for _ in range(2)] == [302, 302]
    assert (audit_entries.kept_days(), sweep()) == (7, ["change_audit_retention"] * 2)
