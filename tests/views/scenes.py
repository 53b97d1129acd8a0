"""Executions in the states that the pages must show, each made by running a handler."""

import html
import re
from collections import Counter

from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, MapConfig, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from durable_admin import request_approval
from executions.database import clock
from executions.models import Process
from tests.support.engine import AT_MOST_ONCE, NO_RETRY

EVERY_40_SECONDS = StepConfig(retry_strategy=lambda error, attempts: RetryDecision(True, Duration(40)))


class CardDeclined(Exception):
    pass


def url(run, rest=""):
    return f"/executions/{run.id}/{rest}"


def text_of(response):
    """What a page says, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.content.decode())).split())


def open_dialog(client, run, path):
    """Opens an action's form. Calling the result confirms what it showed, with these fields."""
    seen = client.get(url(run, path)).context["seen"]
    return lambda **fields: client.post(url(run, path), {"seen": seen} | fields)


def confirm(client, run, path, **fields):
    return open_dialog(client, run, path)(**fields)


def act(page, link, button, *, more=False, **fields):
    """In a browser: open an action's dialog, fill in fields by label, confirm, and wait for the next page."""
    if more:
        page.locator("#more > summary").click()
    page.get_by_role("link", name=link, exact=True).click()
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_role("textbox", name=label).fill(text)
    with page.expect_navigation():
        dialog.get_by_role("button", name=button, exact=True).click()


def alive(role, **columns):
    now = clock.now()
    Process.objects.update_or_create(
        id=role, defaults={"role": role, "host": "test", "pid": 1, "started_at": now, "seen_at": now} | columns
    )


class Scenes:
    def __init__(self, engine):
        self.engine = engine
        self.calls = Counter()
        self.declining = True

    def step(self, context, name, result=None, config=NO_RETRY):
        def body():
            self.calls[name] += 1
            return result

        return context.step(body, name=name, config=config)

    def charge(self, step):
        self.calls["charge"] += 1
        step.logger.info("Charging the card")
        if self.declining:
            raise CardDeclined("The issuer said no.")
        return {"charge": "ch_1"}

    def crash(self):
        self.calls["crash"] += 1
        raise SystemExit

    def start(self, handler, input=None, name=None, function=None, **options):
        function = function or handler.__name__
        self.engine.function(handler, name=function, **options)
        return self.engine.start(function, input or {}, name=name)

    def declined(self, config=NO_RETRY, **options):
        def checkout(event, context):
            self.step(context, "reserve", {"seats": [1, 2]})
            paid = context.step(self.charge, name="charge", config=config)
            self.step(context, "confirm")
            return paid

        return self.start(checkout, {"customer": {"id": 42}}, **options)

    def retrying(self):
        return self.declined(EVERY_40_SECONDS)

    def sleeping(self, seconds=3600, **options):
        def nap(event, context):
            self.step(context, "before")
            context.wait(seconds, name="cool off")
            return self.step(context, "after", "rested")

        return self.start(nap, **options)

    def interrupted(self):
        def pay():
            self.calls["pay"] += 1
            if self.calls["pay"] == 1:
                raise SystemExit
            return {"charge": "second"}

        def payout(event, context):
            return context.step(pay, name="pay", config=AT_MOST_ONCE)

        return self.start(payout)

    def callback(self, input=None, **options):
        def sign(event, context):
            return context.wait_for_callback(lambda callback_id: None, name="signature")

        return self.start(sign, input, **options)

    def approval(self, title="Refund 120 EUR?", input=None, **request):
        def refund(event, context):
            decision = request_approval(context, title, **request)
            return {
                "approved": decision.approved,
                "by": decision.by,
                "why": decision.comment,
                "values": decision.values,
            }

        # A function each, so that several can wait at once.
        self.calls["approvals"] += 1
        refund.__name__ = f"refund-{self.calls['approvals']}"
        return self.start(refund, input)

    def family(self):
        def courier(event, context):
            context.wait(60, name="drive")
            return "delivered"

        def dispatch(event, context):
            return context.invoke("courier", {"parcel": 7}, name="deliver")

        self.engine.function(courier)
        return self.start(dispatch)

    def flat(self, count, failing=()):
        def ledger(event, context):
            for number in range(event["count"]):
                try:
                    context.step(lambda number=number: _item(number, failing), name=f"post {number}", config=NO_RETRY)
                except Exception:
                    continue

        return self.start(ledger, {"count": count})

    def mapped(self, count, failing=()):
        def send(context, number, *_):
            return context.step(lambda: _item(number, failing), name="send", config=NO_RETRY)

        def mailing(event, context):
            config = MapConfig(max_concurrency=8, completion_config=CompletionConfig(tolerated_failure_count=count))
            return context.map(range(event["count"]), send, name="newsletter", config=config).failure_count

        return self.start(mailing, {"count": count})


def _item(number, failing):
    if number in failing:
        raise ValueError(f"Item {number} is bad.")
    return number
