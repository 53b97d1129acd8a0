from types import SimpleNamespace

import pytest
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.database import clock
from executions.models import Process
from tests.support.browser import chromium, signed_in, site, tab  # noqa: F401
from tests.support.engine import NO_RETRY
from tests.views.scenes import Scenes

HOURLY = StepConfig(retry_strategy=lambda *_: RetryDecision(should_retry=True, delay=Duration.from_hours(1)))


class CardDeclined(Exception):
    pass


@pytest.fixture
def shop(engine):
    """`shop.order("fail")` starts an order that fails, and so for retry, wait and ask. `shop.mend()` ends the fault."""
    faults = {"fail", "retry"}

    @engine.function(search=["customer.id"], example={"customer": {"id": 1}})
    def order(event, context):
        plan = event.get("plan")

        def charge():
            if plan in faults:
                raise CardDeclined(event.get("message") or "The issuer said no.")

        context.step(charge, name=event.get("step") or "charge", config=HOURLY if plan == "retry" else NO_RETRY)
        if plan == "wait":
            context.wait(7200, name="cooling off")
        if plan == "ask":
            context.wait_for_callback(lambda callback_id: None, name="approval")
        return event

    @engine.function(example={"to": "someone"})
    def email(event, context):
        return "sent"

    def start(plan="succeed", name=None, **event):
        return engine.start("order", {"plan": plan, **event}, name=name)

    return SimpleNamespace(order=start, mend=faults.clear)


@pytest.fixture
def scenes(engine):
    return Scenes(engine)


@pytest.fixture
def admin(engine):
    return signed_in("admin")


@pytest.fixture
def alive(engine):
    """`alive("worker", functions=[…])` stands in for that process's heartbeat."""

    def beat(role, **state):
        now = clock.now()
        return Process.objects.create(id=role, role=role, host="host", pid=1, started_at=now, seen_at=now, **state)

    return beat
