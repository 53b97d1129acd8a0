"""The links in e-mail, where a host project includes our URLs under a path of its own."""

import pytest
from django.db import connection
from django.urls import include, path

from executions.notifications import announcing, links
from tests.notifications.scheduler import run_tasks
from tests.notifications.test_mail import FINANCE, person

urlpatterns = [path("ops/", include("executions.urls"))]
pytestmark = pytest.mark.urls(__name__)


@pytest.mark.parametrize(
    ("public_url", "script_name", "before_the_page"),
    [
        ("https://shop.example.com", None, "https://shop.example.com/ops"),
        ("https://shop.example.com/ops/ ", None, "https://shop.example.com/ops"),
        ("https://shop.example.com/eu/ops", "/eu", "https://shop.example.com/eu/ops"),
        ("https://shop.example.com/ops", "/ops", "https://shop.example.com/ops/ops"),
        ("", None, "Open this path on the site that has the dashboard: /ops"),
    ],
)
def test_an_approvers_link_leads_to_the_request(engine, mailbox, settings, public_url, script_name, before_the_page):
    settings.DURABLE_PUBLIC_URL, settings.FORCE_SCRIPT_NAME = public_url, script_name
    person("ann")
    engine.start("release", {"title": "Ship?", "options": FINANCE})
    run_tasks()
    (message,) = mailbox.to("ann@example.com")
    assert f"\n{before_the_page}/approvals/" in message.get_content()


def test_the_projects_urls_are_loaded_before_any_lock_is_taken(engine, mailbox, monkeypatch):
    person("ann")
    engine.start("release", {"title": "Ship?", "options": FINANCE})
    in_transaction, reverse = [], links.reverse

    def noting(*arguments, **options):
        in_transaction.append(connection.in_atomic_block)
        return reverse(*arguments, **options)

    monkeypatch.setattr(links, "reverse", noting)
    announcing.work()
    assert in_transaction[:2] == [False, True]


def test_a_project_without_urls_gets_alerts_without_links(engine, mailbox, settings):
    settings.DURABLE_ALERTS = [{"name": "ops", "email": "ops@example.com"}]
    del settings.ROOT_URLCONF
    engine.start("pay")
    run_tasks()
    (message,) = mailbox.to("ops@example.com")
    assert "/executions/" not in message.get_content()
