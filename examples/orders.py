"""An order workflow that uses every kind of operation. Nothing here leaves the machine."""

import time
from datetime import timedelta

from aws_durable_execution_sdk_python import durable_execution, durable_step
from aws_durable_execution_sdk_python.config import Duration, JitterStrategy, MapConfig, StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryStrategyConfig, create_retry_strategy

from durable_admin import durable_function, register, request_approval, step_token


class GatewayTimeout(Exception):
    pass


class CardDeclined(Exception):
    pass


def an_order(number, customer=42, card="flaky", items=("kettle", "teapot", "cups")):
    lines = [{"sku": sku, "price": 15 + 10 * index} for index, sku in enumerate(items)]
    return {"order": {"id": number, "card": card, "items": lines}, "customer": {"id": customer}}


# A payment must not be sent twice because a worker died, so it runs at most once for each attempt.
PAYMENT = StepConfig(
    step_semantics=StepSemantics.AT_MOST_ONCE_PER_RETRY,
    retry_strategy=create_retry_strategy(
        RetryStrategyConfig(
            max_attempts=4,
            initial_delay=Duration.from_seconds(2),
            jitter_strategy=JitterStrategy.NONE,
            retryable_error_types=[GatewayTimeout],
        )
    ),
)


@durable_step
def charge(step, card, amount):
    step.logger.info("Charging %s to the %s card, client token %s", amount, card, step_token())
    time.sleep(0.4)
    if card == "declined":
        raise CardDeclined("The issuer declined the card.")
    if card == "flaky" and step.attempt == 1:
        raise GatewayTimeout("The payment gateway did not answer.")
    return {"charge": f"ch_{step_token()[:8]}", "amount": amount}


def pack(context, item, index, items):
    def pick():
        time.sleep(0.2 + 0.1 * (index % 3))
        return f"{item['sku']} from shelf {index + 1}"

    return context.step(pick, name="pick")


@durable_function(
    execution_timeout=timedelta(days=7), search=["customer.id", "order.id"], example=an_order(1001), timeout=60
)
def order(event, context):
    """Charge a card, wait, get a manager's approval, pack each item and ship. Cards: good, flaky or declined."""
    details = (event or {}).get("order") or an_order(1001)["order"]
    items = details.get("items", [])
    total = context.step(lambda: sum(item["price"] for item in items), name="price")
    payment = context.step(charge(details.get("card", "flaky"), total), config=PAYMENT)
    context.wait(5, name="cancellation window")

    if total >= 50:
        decision = request_approval(
            context,
            f"Release order {details.get('id')} for {total} EUR?",
            details={"items": len(items), "charge": payment["charge"]},
            schema={
                "type": "object",
                "properties": {
                    "shipping": {"title": "Shipping", "enum": ["standard", "express"], "default": "standard"}
                },
            },
            timeout=timedelta(days=3),
        )
        if not decision:
            context.step(lambda: {"refunded": payment["charge"]}, name="refund")
            return {"status": "rejected", "by": decision.by, "why": decision.comment}

    packed = context.map(items, pack, name="pack", config=MapConfig(max_concurrency=2))
    packed.throw_if_error()
    shipment = context.invoke("shipment", {"order": details.get("id"), "parcels": len(items)}, name="ship")
    return {"status": "shipped", "charge": payment["charge"], "tracking": shipment["tracking"]}


@durable_execution
def shipment(event, context):
    """Book a courier. Written for Lambda with the SDK alone, and registered unchanged."""
    rate = context.invoke("shipping-rate", event, name="rate")
    tracking = context.step(lambda step: f"TRK-{event.get('order')}", name="book courier")
    return {"tracking": tracking, "cost": rate["cost"]}


def shipping_rate(event, context):
    """A plain Lambda handler."""
    return {"cost": 4 + 2 * event.get("parcels", 1)}


register(shipment, example={"order": 1001, "parcels": 3})
register(shipping_rate, name="shipping-rate", durable=False, example={"parcels": 3})

FIRST_EXECUTIONS = [
    ("order", "demo-small-order", an_order(997, customer=7, card="good", items=["mug", "spoon"])),
    ("order", "demo-declined-card", an_order(998, customer=19, card="declined")),
    ("order", "demo-needs-approval", an_order(999)),
]
