"""Functions that both the released version and this one run. Each effect is a line in the file $EFFECTS."""

import os
import time
from pathlib import Path

from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from durable_admin import durable_function, idempotent, request_approval, step_token

EFFECTS = Path(os.environ["EFFECTS"])
UPGRADED = EFFECTS.with_name("upgraded")


def effect(event, name):
    with EFFECTS.open("a") as file:
        file.write(f"{event['id']} {name} {step_token()}\n")
    return name


@idempotent(key="id", scope="receipts")
def send_receipt(event):
    return effect(event, "receipt")


@durable_function(idempotency_key="id", search=["email"])
def order(event, context):
    plan = event["plan"]

    def charge():
        effect(event, "charge")
        while plan == "running" and not UPGRADED.exists():
            time.sleep(0.02)
        if plan in ("failed", "retrying") and not UPGRADED.exists():
            raise ConnectionError("declined")

    context.step(lambda: effect(event, "reserve"))
    hourly = StepConfig(retry_strategy=lambda *_: RetryDecision(plan == "retrying", Duration.from_hours(1)))
    context.step(charge, name="charge", config=hourly)
    if plan in ("asleep", "paused"):
        context.wait(3600, name="cool off")
    if plan == "approval":
        schema = {"type": "object", "properties": {"limit": {"type": "number"}}}
        assert request_approval(context, "Ship it?", schema=schema, group="finance").values == {"limit": 5}
    if plan == "invoking":
        context.invoke("order", {"id": "child", "plan": "asleep"})

    def pack(inner, item, *_):
        inner.step(lambda: effect(event, f"pack-{item}"), name="pack")
        if plan == "mapping" and item:
            inner.wait(3600, name="restock")

    context.map([0, 1], pack, name="items").throw_if_error()
    context.logger.info("packed")
    return context.step(lambda: send_receipt(event), name="receipt")
