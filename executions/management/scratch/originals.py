"""The executions that get copied, and how many of each a busy shop would have."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.database import clock
from executions.engine import callbacks, control
from executions.engine.starting import start
from executions.functions import registry
from executions.handlers.approvals import request_approval
from executions.models import Callback, Execution
from executions.worker.inline import Inline

HOUR, DAY = 3600, 86400
# Stand-ins that each copy replaces with numbers of its own.
CUSTOMER, ORDER = 111_111_111, 222_222_222
_STEPS = {
    "checkout": "load cart,price,tax,check fraud,reserve stock,charge,receipt,pack,book courier,notify",
    "invoice": "load order,number,lines,tax,render,sign,store,send,post to ledger,notify,archive",
    "onboarding": "create account,verify email,check identity,score,provision,seed data,invite,welcome,sync,report",
    "refund": "load order,check policy,quote,inspect,restock,pay back,credit note,post to ledger,notify,close",
}
# Versions; onboarding has none, and its executions have generated names.
_FUNCTIONS = [("checkout", 1), ("checkout", 2), ("checkout", 3), ("invoice", 1), ("onboarding", None), ("refund", 1)]
_ERRORS = {
    "charge": ("CardDeclined", "The issuer declined the card."),
    "book courier": ("CourierUnavailable", "503 from the courier's booking service."),
    "render": ("TemplateError", "The template has no variable 'vat_number'."),
    "sync": ("RateLimited", "429 Too Many Requests: retry after 3600 s."),
}


@dataclass(frozen=True)
class Kind:
    function: str
    share: float  # of all executions
    ages: tuple[int, int] = (600, 7 * DAY)  # in seconds
    at: str = ""  # the step at which it does not simply go on
    then: str = ""  # what happens there
    pace: float = 0.2  # seconds a step


KINDS = [
    Kind("checkout:3", 0.24, (5, 3 * DAY)),
    Kind("checkout:3", 0.03, (30, 3 * DAY), pace=0.9),
    Kind("checkout:2", 0.25, (2 * DAY, 7 * DAY)),
    Kind("checkout:1", 0.002, (6 * DAY, 7 * DAY)),
    Kind("invoice", 0.2938, (10, 7 * DAY), pace=0.05),
    Kind("onboarding", 0.11, pace=4),
    Kind("refund", 0.02, at="pay back", then="approved"),
    Kind("checkout:3", 0.01, (60, 3 * DAY), "charge", "fail"),
    Kind("checkout:2", 0.012, (2 * DAY, 7 * DAY), "charge", "handled"),
    Kind("checkout:3", 0.003, (HOUR, 3 * HOUR), "book courier", "fail"),
    Kind("invoice", 0.0004, (3 * HOUR, DAY), "render", "fail"),
    Kind("onboarding", 0.001, (2 * HOUR, 7 * DAY), "verify email", "timeout"),
    Kind("checkout:3", 0.004, (600, 3 * DAY), "pack", "stopped"),
    Kind("onboarding", 0.0008, (60, HOUR), "sync", "retry"),
    Kind("onboarding", 0.015, at="sync", then="wait"),
    Kind("checkout:2", 0.001, (2 * DAY, 4 * DAY), "notify", "wait"),
    Kind("refund", 0.006, (60, 2 * DAY), "pay back", "ask"),
    Kind("invoice", 0.001, at="send", then="paused"),
]


def run() -> dict[UUID, Kind]:
    with closing(Inline()) as engine:
        for name, version in _FUNCTIONS:
            registry.durable_function(
                _handler(name),
                name=name,
                version=version,
                execution_timeout=timedelta(days=30),
                search=["customer.id", "order.id"],
            )
            engine.add([registry.registered.pop()])
        return {_run_one(engine, kind): kind for kind in KINDS}


def _run_one(engine: Inline, kind: Kind) -> UUID:
    event = {"customer": {"id": CUSTOMER}, "order": {"id": ORDER}, "at": kind.at, "then": kind.then, "pace": kind.pace}
    execution = start.start(kind.function, json.dumps(event)).execution
    if kind.then == "timeout":
        Execution.objects.filter(id=execution.id).update(deadline=clock.now() + timedelta(hours=1))
    engine.settle()
    if kind.then == "timeout":
        engine.advance(HOUR + 1)
    elif kind.then == "approved":
        clock.advance(240)
        callbacks.succeed(Callback.objects.get(execution=execution), None, callbacks.Answerer("approver"))
        engine.settle()
    elif action := {"handled": control.mark_handled, "stopped": control.stop, "paused": control.pause}.get(kind.then):
        action(execution.id)
    return execution.id


def _handler(function: str) -> Callable[[Any, Any], Any]:
    def handler(event: Any, context: Any) -> Any:
        for name in _STEPS[function].split(","):
            then = event["then"] if name == event["at"] else ""
            if then in ("wait", "timeout", "stopped", "paused"):
                context.wait(14 * DAY, name=name)
            elif then in ("ask", "approved"):
                request_approval(context, "Refund 120 EUR?", timeout=timedelta(days=10))
            else:
                decision = RetryDecision(should_retry=then == "retry", delay=Duration.from_hours(12))
                config = StepConfig(retry_strategy=lambda *_, decision=decision: decision)
                context.step(_step(event["pace"], _ERRORS[name] if then else None), name=name, config=config)
        return {"done": True}

    return handler


def _step(seconds: float, error: tuple[str, str] | None) -> Callable[[], str]:
    def step() -> str:
        clock.advance(seconds)
        if error:
            raise type(error[0], (Exception,), {})(error[1])
        return "ok"

    return step
