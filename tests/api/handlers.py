"""Functions for the tests that run real processes."""

from pathlib import Path

from aws_durable_execution_sdk_python.config import StepConfig
from aws_durable_execution_sdk_python.retries import RetryPresets

from durable_admin import durable_function


@durable_function
def echo(event, context):
    return context.step(lambda: event, name="echo")


@durable_function
def ask(event, context):
    return context.wait_for_callback(lambda callback_id: None, name="answer")


@durable_function
def pay(event, context):
    """Fails until its ledger's folder exists."""

    def charge():
        with Path(event["ledger"]).open("a") as ledger:
            print(event["n"], file=ledger)

    context.step(charge, name="charge", config=StepConfig(retry_strategy=RetryPresets.none()))
