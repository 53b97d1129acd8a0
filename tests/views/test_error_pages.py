"""Whatever goes wrong, the user gets one of our pages, with a way on."""

import re
from html import unescape

import pytest
from django.core import checks
from django.db import OperationalError, connection
from django.http import HttpResponse
from django.test import Client
from django.urls import include, path

from executions.database import clock
from executions.models import Execution
from executions.views import listing
from tests.support.browser import PASSWORD, make_user, signed_in


def hosts_own(request):
    return HttpResponse("the host's")


class Prefixed:
    urlpatterns = (path("ops/", include("executions.urls")), path("ops/reports/", hosts_own))


class Unprefixed:
    urlpatterns = (path("", include("executions.urls")), path("reports/", hosts_own))


def link(reply, label):
    return unescape(re.search(rf'href="([^"]*)"[^>]*>{label}<', reply.text)[1])


def token_in(reply):
    return re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', reply.text)[1]


@pytest.mark.parametrize("method", ["get", "post"])
def test_an_unknown_address(engine, method):
    for client in (Client(enforce_csrf_checks=True), signed_in()):
        reply = getattr(client, method)("/no/such/page/")
        assert (reply.status_code, link(reply, "Go to the overview")) == (404, "/")
    assert "Bulk jobs" in reply.text


def test_django_accepts_the_view_for_unknown_addresses():
    assert checks.run_checks(tags=[checks.Tags.urls]) == []


def test_in_a_host_project_only_unclaimed_addresses_under_our_prefix_are_ours(engine, settings):
    client = signed_in()
    settings.ROOT_URLCONF = Prefixed
    reply = client.get("/ops/nothing/")
    assert (reply.status_code, link(reply, "Go to the overview")) == (404, "/ops/")
    assert client.get("/ops/reports/").text == "the host's"
    assert client.get("/ops/executions")["Location"] == "/ops/executions/"
    assert "Durable Admin" not in client.get("/nothing/").text

    settings.ROOT_URLCONF = Unprefixed
    assert client.get("/reports/").text == "the host's"
    assert "Durable Admin" not in client.get("/nothing/").text


def test_a_stale_cursor_leads_to_the_first_page_of_the_same_list(shop, admin, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    shop.order(), shop.order()
    cursor = admin.get("/executions/?function=order").context["next"]
    clock.advance(25 * 3600)
    reply = admin.get("/executions/", {"function": "order", "cursor": cursor})
    assert (reply.status_code, link(reply, "Go to the first page")) == (400, "?function=order")


@pytest.mark.parametrize(
    ("since", "cause"), [("2026-04-01", "ends before it starts"), ("2026-0", "not a time")], ids=["reversed", "half"]
)
def test_a_range_that_cannot_be_used_keeps_the_form_and_offers_no_rows(shop, admin, since, cause):
    shop.order("fail")
    reply = admin.get("/executions/", {"status": "FAILED", "since": since, "until": "2026-03-31"})
    assert reply.status_code == 400
    assert cause in reply.text
    assert f'name="since" value="{since}"' in reply.text
    assert 'name="id"' not in reply.text
    assert link(reply, "Remove the time range") == "?status=FAILED"


def test_a_second_sign_in_tab(engine):
    make_user()
    client, address = Client(enforce_csrf_checks=True), "/accounts/login/?next=/jobs/"
    form = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token_in(client.get(address))}
    assert client.post(address, form).status_code == 302
    reply = client.post(address, form, headers={"Referer": f"http://testserver{address}"})
    assert reply.status_code == 403
    assert link(reply, "Open the page again") == f"http://testserver{address}"
    elsewhere = client.post(address, form, headers={"Referer": "http://elsewhere.invalid/"})
    assert link(elsewhere, "Open the page again") == "/"


def test_a_dialog_with_a_stale_token_works_at_the_second_press(shop):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user())
    client.get("/")

    def start(token, **headers):
        headers |= {"HX-Request": "true", "X-CSRFToken": token}
        return client.post("/executions/start/", {"function": "email"}, headers=headers)

    refused = start("a" * 64)
    assert refused["X-Refused"] == "403"
    foreign = start(refused["X-CSRFToken"], Origin="http://elsewhere.invalid")
    assert (foreign.status_code, foreign.get("X-CSRFToken")) == (403, None)
    assert not Execution.objects.exists()
    start(refused["X-CSRFToken"])
    assert Execution.objects.count() == 1


@pytest.mark.parametrize("address", ["/executions/?status=FAILED", "/nothing/"])
def test_a_database_outage(admin, address):
    def refuse(*_):
        raise OperationalError("the server closed the connection")

    with connection.execute_wrapper(refuse):
        reply = admin.get(address)
    assert (reply.status_code, reply["Retry-After"], link(reply, "Try again")) == (503, "5", address)
