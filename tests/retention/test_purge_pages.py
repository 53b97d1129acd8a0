"""The Retention page and its dialogs, on whichever database the suite runs on."""

from datetime import timedelta

import pytest

from durable_admin import idempotent
from executions.database import clock
from executions.models import AuditEntry, Execution, Function
from executions.models.purge import Purge
from executions.retention import purge
from executions.services import actions, retention
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.runs import ADMIN

DAY = 86400


@idempotent(key="@", expires_after=DAY)
def note(text):
    return text


@pytest.fixture
def runs(engine):
    engine.function(lambda event, context: event, name="order", retention_days=3, idempotency_key="@")
    engine.function(lambda event, context: event, name="hidden-report", retention_days=3)
    return [engine.complete("order", number) for number in range(3)] + [engine.complete("hidden-report")]


def purge_all():
    while purge.work():
        pass


def test_the_schedulers_purges_are_counted_by_day_and_function_within_the_callers_functions(runs, engine):
    note("a")
    clock.advance(4 * DAY)
    purge_all()
    first_day = clock.now().date()
    engine.complete("order", 7)
    clock.advance(4 * DAY)
    purge_all()
    today = clock.now().date()
    assert [tuple(row.values()) for row in Api("viewer").all("/purge-history")] == [
        (str(today), "order", 1, 1),
        (str(first_day), "", 0, 1),
        (str(first_day), "hidden-report", 1, 0),
        (str(first_day), "order", 3, 3),
    ]
    limited = Api("viewer", "limited", functions=["order"])
    assert [row["executions"] for row in limited.all("/purge-history")] == [1, 3]
    assert len(limited.get("/purge-history", days=1).data["items"]) == 1
    assert {limited.get("/purge-history", days=days).status_code for days in (0, 10**9, "x")} == {400}
    assert "hidden-report" in signed_in("viewer").get("/retention/").text.partition('id="purge-history"')[2]


def test_it_shows_what_expires_next(runs):
    actions.set_hold(ADMIN, runs[0].id, True)
    _, order = retention.stored(ADMIN)
    assert order.next_expiry == runs[1].row.ended_at + timedelta(days=3)
    assert (order.expiring_in_a_day, order.expiring_in_a_week) == (0, 2)


def test_a_purge_records_and_deletes_what_its_preview_showed(runs, engine, monkeypatch):
    clock.advance(4 * DAY)
    later, client = engine.complete("hidden-report"), signed_in()
    preview = client.get("/retention/purge/")
    monkeypatch.setattr(purge, "BATCH_EXECUTIONS", 2)
    purge.work()
    clock.advance(4 * DAY)
    assert submit(client, preview).status_code == 302
    for _ in purge.carry_out(Purge.objects.get()):
        pass
    assert "Purged 4 executions and 3 idempotency keys" in client.get("/retention/").text
    assert AuditEntry.objects.get(action="purge").details == {"executions": 4, "keys": 3}
    assert Execution.objects.get().id == later.id


def test_a_purge_is_refused_with_a_fresh_preview_if_more_would_go_or_nothing_is_left(runs):
    actions.set_hold(ADMIN, runs[3].id, True)
    clock.advance(4 * DAY)
    client = signed_in()
    preview = client.get("/retention/purge/")
    actions.set_hold(ADMIN, runs[3].id, False)
    fresh = submit(client, preview)
    assert (fresh.status_code, "<strong>4 executions" in fresh.text, Execution.objects.count()) == (409, True, 4)
    assert submit(client, fresh, shown="made up").status_code == 409
    purge_all()
    assert "has been purged meanwhile" in submit(client, fresh).text
    assert not Purge.objects.exists()


def test_applying_a_retention_is_refused_with_a_fresh_preview_if_more_would_go(runs):
    actions.configure_function(ADMIN, "order", {"retention_days": 1})
    client = signed_in()
    preview = client.get("/retention/of/order/apply/")
    assert "None of them goes at once" in preview.text
    clock.advance(2 * DAY)
    fresh = submit(client, preview)
    assert (fresh.status_code, "3 executions go at once" in fresh.text) == (409, True)
    actions.configure_function(ADMIN, "order", {"retention_days": 5})
    fresh = submit(client, fresh)
    assert (fresh.status_code, "Apply 5 days" in fresh.text, runs[0].row.retention_days) == (409, True, 3)
    assert (submit(client, fresh).status_code, runs[0].row.retention_days) == (302, 5)


def test_saving_a_retention_unchanged_pins_nothing_and_a_stale_form_undoes_nothing(runs):
    def override():
        return Function.objects.get(name="order").retention_days

    client = signed_in()
    form = client.get("/retention/of/order/")
    assert [(submit(client, form, days=days).status_code, override()) for days in ("", "3")] == [(302, None)] * 2
    assert not AuditEntry.objects.filter(action="configure_function").exists()
    submit(client, form, days="30")
    fresh = submit(client, form, days="")
    assert (fresh.status_code, override()) == (409, 30)
    assert (submit(client, fresh, days="").status_code, override()) == (302, None)
