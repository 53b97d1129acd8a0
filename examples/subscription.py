"""A year's subscription, billed monthly. The shop's own functions, at the end, are stand-ins."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import durable_admin
from durable_admin import Context, durable_function, step_token


@dataclass
class Plan:
    customer: int
    card: str = "good"
    price: Decimal = Decimal("19.90")


@durable_function(search=["customer"], cancel_on=["cancelled"], execution_timeout=timedelta(days=366))
def subscription(plan: Plan, context: Context) -> None:
    """Hold a seat and charge for it every 30 days. Every card works but "declined"."""
    seat = context.step(lambda: reserve_seat(plan.customer), name="reserve seat", undo=release_seat)
    began = context.now()
    for month in range(1, 13):
        for days in (0, 1, 3, 5):  # how long to wait for a new card before each try
            while update := context.wait_for_signal("card_updated", timeout=timedelta(days=days)):
                plan.card, days = update.data["card"], 0
            if context.step(lambda: charge(plan.card, plan.price, step_token()), name="charge"):
                break
            context.set_progress({"month": month, "payment": "declined"})
        else:
            raise RuntimeError(f"Month {month} was never paid.")  # a failure gives the seat back too
        context.set_progress({"month": month, "payment": "paid"})
        context.wait_until(began + timedelta(days=30 * month), name="next month")
    context.step(lambda: release_seat(seat), name="release seat")


def on_webhook(event: dict) -> None:
    """For the payment provider's "card_updated" and "cancelled". A redelivered event is absorbed by its id."""
    where = f"customer={event['customer']}"
    durable_admin.signal("subscription", event["type"], event.get("data"), where=where, id=event["id"])


def reserve_seat(customer: int) -> str:
    return f"seat-{customer}"


def release_seat(seat: str) -> str:
    return f"{seat} is free"


def charge(card: str, price: Decimal, idempotency_key: str) -> bool:
    return card != "declined"


FIRST_EXECUTIONS = [
    ("subscription", "demo-subscriber", {"customer": 42}),
    ("subscription", "demo-needs-a-new-card", {"customer": 19, "card": "declined"}),
]
