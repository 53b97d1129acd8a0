"""Functions for the real processes of test_processes.py."""

import os
import signal

import sentry_sdk
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryPresets
from opentelemetry import trace

from durable_admin import durable_function, register

tracer = trace.get_tracer("library")
sentry_sdk.init()  # with its default integrations, as a handler that was written for Lambda has it


def call(name):
    with tracer.start_as_current_span(name):
        pass


@durable_function(isolation="thread")
def ship(event, context):
    context.step(lambda: call("POST /parcels"), name="label")


@durable_function
def order(event, context):
    def charge():
        raise ValueError(f"The card {event['card']} was declined.")

    call("outside steps")
    context.step(lambda: call("POST /seats"), name="reserve")
    context.wait(Duration(1), name="nap")
    context.invoke("ship", event, name="send")
    context.step(charge, name="charge", config=StepConfig(retry_strategy=RetryPresets.none()))


def killed(event, context):
    os.kill(os.getpid(), signal.SIGKILL)


register(killed, durable=False)
