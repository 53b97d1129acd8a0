from contextlib import ExitStack

import pytest

from durable_admin import request_approval
from tests.notifications.mailbox import Mailbox
from tests.notifications.receiver import SECRET, Receiver
from tests.support.browser import chromium, site, tab  # noqa: F401
from tests.support.engine import NO_RETRY


@pytest.fixture(autouse=True)
def functions(engine):
    @engine.function
    def pay(event, context):
        def charge():
            raise ConnectionError if event.get("down") else ValueError(event.get("message", "nul \0 and \ud800"))

        context.step(charge, name=event.get("step", "charge"), config=NO_RETRY)

    @engine.function(search=["who"], execution_timeout=30 * 86400)
    def release(event, context):
        return bool(request_approval(context, event["title"], details="the details", **event.get("options", {})))

    engine.function(lambda event, context: context.wait(3600), name="slow", execution_timeout=60)
    engine.function(lambda event, context: "fine", name="fine")


@pytest.fixture
def add_webhook(settings):
    """`add_webhook("ops", kinds=[…])` adds a destination, and returns its receiver."""
    with ExitStack() as receivers:

        def add(name, **options):
            receiver = receivers.enter_context(Receiver())
            destination = {"name": name, "webhook": receiver.url, "secret": SECRET} | options
            settings.DURABLE_ALERTS = [*getattr(settings, "DURABLE_ALERTS", []), destination]
            return receiver

        yield add


@pytest.fixture
def mailbox(settings):
    with Mailbox() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mailbox.port
        settings.DEFAULT_FROM_EMAIL = "Durable <durable@example.com>"
        settings.DURABLE_PUBLIC_URL = "https://durable.example.com"
        yield mailbox
