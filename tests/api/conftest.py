import pytest
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration

from durable_admin import request_approval
from tests.support.api import Api
from tests.support.engine import NO_RETRY


class Shop:
    """Functions that end in each state, and what their steps did."""

    def __init__(self, engine):
        self.declining, self.effects = True, []

        @engine.function(search=["customer"])
        def echo(event, context):
            return event

        @engine.function
        def pay(event, context):
            context.step(lambda: self.effects.append("reserve") or {"shelf": 7}, name="reserve")
            return context.step(self.charge, name="charge", config=NO_RETRY)

        @engine.function
        def sleep(event, context):
            context.wait(3600, name="nap")
            return "rested"

        @engine.function
        def ask(event, context):
            config = CallbackConfig(heartbeat_timeout=Duration.from_seconds(60))
            return context.create_callback(name="answer", config=config).result()

        @engine.function
        def approve(event, context):
            schema = {"type": "object", "properties": {"limit": {"type": "integer"}}, "required": ["limit"]}
            decision = request_approval(context, "Refund?", details="secret details", schema=schema, group="finance")
            return [decision.approved, decision.by, decision.comment, decision.values]

    def charge(self, step):
        step.logger.info("charging the secret card")
        self.effects.append("charge")
        if self.declining:
            raise ConnectionError("secret decline")
        return "paid"


@pytest.fixture
def shop(engine):
    return Shop(engine)


@pytest.fixture
def api(shop):
    return Api()
