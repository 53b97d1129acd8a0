"""Chromium on the dashboard. A conftest takes the fixtures: `from tests.support.browser import chromium, site, tab`."""

import shutil
import threading
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from executions.models import Member
from tests.support.waiting import missing

PASSWORD = "correct horse battery"
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def make_user(role="admin", username=None, **grant):
    user = get_user_model().objects.create_user(username or role, password=PASSWORD)
    Member.objects.create(user=user, role=role, **grant)
    return user


def signed_in(role="admin", username=None, **grant):
    """Django's test client, signed in as a new user."""
    client = Client()
    client.force_login(make_user(role, username, **grant))
    return client


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def _browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        missing("Chromium")
    expect.set_options(timeout=30_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django takes for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        browser = playwright.chromium.launch(executable_path=executable, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def chromium():
    with _browser() as browser:
        yield browser


@pytest.fixture
def site(engine):
    """The address of the dashboard, served from this process so that it shares the `engine` fixture's clock."""
    with ThreadedWSGIServer(("127.0.0.1", 0), _QuietHandler) as server:
        server.set_app(get_wsgi_application())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def tab(chromium, site):
    """`tab("/path/", role="operator")` opens a signed-in page. The test fails if the page logs an error.

    `role=None` is signed out, `allow` lists texts of errors that the test means to cause, `grant` limits the user, and
    other options are those of Playwright's `new_context`.
    """
    contexts, errors = [], []

    def open_tab(path="/", role="admin", *, username=None, grant=None, allow=(), **options):
        context = chromium.new_context(**{"base_url": site, "viewport": DESKTOP} | options)
        contexts.append(context)
        if role:
            client = Client()
            known = get_user_model().objects.filter(username=username or role).first()
            client.force_login(known or make_user(role, username, **grant or {}))
            name = settings.SESSION_COOKIE_NAME
            context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": site}])

        def note(text):
            if not any(allowed in text for allowed in allow):
                errors.append(text)

        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and note(message.text))
        page.on("pageerror", lambda error: note(str(error)))
        page.goto(path)
        return page

    yield open_tab
    logged = list(errors)
    for context in contexts:
        context.close()
    assert not logged


def assert_accessible(page):
    """No serious axe-core finding, and no sideways scrolling."""
    findings = [
        (violation["id"], [(node["html"][:160], node["failureSummary"]) for node in violation["nodes"][:3]])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert not findings, findings
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "The page is wider than the window"
