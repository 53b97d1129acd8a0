"""Functions that put a marker into every kind of text, and the actions that put one into the rest."""

from dataclasses import dataclass, field

from aws_durable_execution_sdk_python.config import StepConfig
from aws_durable_execution_sdk_python.retries import RetryPresets

from durable_admin import Cron, Limit, durable_function, idempotent, request_approval

MARK = "zq-marker"


@dataclass
class Order:
    id: str
    email: str
    tenant: str
    note: str = field(default_factory=lambda: f"{MARK}-default")


@idempotent(key="id", validate="card", scope="charge")
def charge(message):
    return f"{MARK}-idempotent-result"


@durable_function(search=["email"], idempotency_key="id", concurrency_key="tenant", max_per_key=1)
def planted(order: Order, context):
    context.logger.info(f"{MARK}-log")
    context.set_progress(f"{MARK}-progress")
    limit = Limit("cards", rate=100, per=3600).for_key(f"{MARK}-limit-key")
    context.step(lambda: charge({"id": f"{MARK}-call-key", "card": f"{MARK}-card"}), name="charge", limit=limit)
    context.invoke("helper", f"{MARK}-child-input" * 3)
    request_approval(context, f"{MARK}-title", details=f"{MARK}-details")
    signal = context.wait_for_signal("go")

    def fail():
        raise ValueError(f"{MARK}-error {signal.data}")

    context.step(fail, name="fail", config=StepConfig(retry_strategy=RetryPresets.none()))


@durable_function(schedule=Cron("0 0 1 1 *", input=f"{MARK}-declared-input"))
def helper(event, context):
    return f"{MARK}-result"
