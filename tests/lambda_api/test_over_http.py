"""What only a real web server shows."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from executions import limits
from executions.lambda_api import dispatch
from executions.models import Callback
from tests.support.lambda_api import lambda_client, refusal
from tests.support.waiting import eventually

FUNCTIONS = """
import os
from aws_durable_execution_sdk_python.config import Duration, StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryDecision
from durable_admin import durable_function, register

register(lambda event, context: os._exit(3), name="plain-crash", durable=False)

@durable_function
def crash(event, context):
    config = StepConfig(lambda *_: RetryDecision(True, Duration(1)), StepSemantics.AT_MOST_ONCE_PER_RETRY)
    return context.step(lambda step: "survived" if step.attempt > 1 else os._exit(1), config=config)

@durable_function
def approval(event, context):
    return [event, context.create_callback().result()]
"""


@pytest.fixture(scope="module")
def product(launch_for_module):
    (launch_for_module.folder / "functions.py").write_text(FUNCTIONS)
    return launch_for_module("up", "--functions", "functions.py")


@pytest.fixture
def aws(product):
    return lambda_client(url=product.url, max_pool_connections=120, read_timeout=300)


def test_a_hundred_waiting_calls_leave_the_server_answering(product, aws):
    waiting = Callback.objects.filter(status="WAITING")
    with ThreadPoolExecutor(100) as pool:
        calls = [pool.submit(aws.invoke, FunctionName="approval", Payload=str(number)) for number in range(100)]
        try:
            eventually(lambda: waiting.count() == 100, 200, "all to wait")
            with urllib.request.urlopen(f"{product.url}/accounts/login/", timeout=60) as page:
                assert page.status == 200
            listed = aws.list_durable_executions_by_function(FunctionName="approval", Statuses=["RUNNING"])
            assert len(listed["DurableExecutions"]) == 100
            assert not any(call.done() for call in calls)
        finally:
            for callback in list(waiting):
                aws.send_durable_execution_callback_success(CallbackId=callback.id, Result=b"yes")

    assert [json.load(call.result()["Payload"]) for call in calls] == [[number, "yes"] for number in range(100)]


def test_encoded_paths_verify(aws):
    started = aws.invoke(FunctionName="approval", Qualifier="$LATEST", InvocationType="Event")
    arn = {"DurableExecutionArn": started["DurableExecutionArn"]}

    aws.stop_durable_execution(**arn)

    assert aws.get_durable_execution(**arn)["Status"] == "STOPPED"
    assert aws.get_durable_execution_history(**arn)["Events"][-1]["EventType"] == "ExecutionStopped"
    assert (
        refusal(aws.send_durable_execution_callback_success, CallbackId="a/b+c//d==")[0] == "ResourceNotFoundException"
    )


@pytest.mark.parametrize("size", [limits.INPUT_BYTES + 1, 2 * dispatch.BODY_BYTES])
def test_an_oversized_body_gets_its_answer_and_not_a_broken_connection(aws, size):
    assert refusal(aws.invoke, FunctionName="approval", Payload=b"1" * size)[:2] == ("RequestTooLargeException", 413)


def test_a_crash_is_an_invocation_with_an_error(aws):
    reply = aws.invoke(FunctionName="crash")

    events = aws.get_durable_execution_history(DurableExecutionArn=reply["DurableExecutionArn"])["Events"]

    assert json.load(reply["Payload"]) == "survived"
    assert [event["EventType"] for event in events[1:4]] == ["StepStarted", "InvocationCompleted", "StepFailed"]
    assert events[2]["InvocationCompletedDetails"]["Error"]["Payload"]["ErrorType"] == "Runtime.ExitError"
    assert "Error" not in events[-2]["InvocationCompletedDetails"]


def test_a_plain_function_that_crashes_is_a_function_error(aws):
    reply = aws.invoke(FunctionName="plain-crash")

    assert (reply["FunctionError"], json.load(reply["Payload"])["errorType"]) == ("Unhandled", "Runtime.ExitError")
