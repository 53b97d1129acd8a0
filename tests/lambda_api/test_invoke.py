import base64
import json
import socket
import threading
from types import SimpleNamespace

import pytest

from executions import limits
from executions.lambda_api import invoke
from executions.models import Execution
from executions.server import waiting_calls
from tests.support.lambda_api import deliver, lambda_client, new_key, refusal


@pytest.fixture(autouse=True)
def work_while_waiting(engine, monkeypatch):
    """There is no worker here, so the caller's own thread does the work that it would wait for."""
    monkeypatch.setattr(waiting_calls.waiting, "until_ended", lambda execution_id, *_: engine.run(execution_id))


def encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def test_request_response_returns_the_result_and_the_arn(aws):
    reply = aws.invoke(FunctionName="echo", Payload='{"n": 9223372036854775807}', DurableExecutionName="first")

    assert (reply["StatusCode"], reply["ExecutedVersion"]) == (200, "$LATEST")
    assert json.load(reply["Payload"]) == {"n": 9223372036854775807}
    assert "FunctionError" not in reply
    assert reply["DurableExecutionArn"] == Execution.objects.get(name="first").arn


def test_a_failure_is_a_function_error(aws):
    reply = aws.invoke(FunctionName="declined")

    assert (reply["StatusCode"], reply["FunctionError"]) == (200, "Unhandled")
    error = json.load(reply["Payload"])
    assert error["errorType"]
    assert "4242" in error["errorMessage"]


def test_an_event_returns_at_once_and_a_dry_run_starts_nothing(aws):
    assert aws.invoke(FunctionName="echo", InvocationType="DryRun")["StatusCode"] == 204
    assert refusal(aws.invoke, FunctionName="absent", InvocationType="DryRun")[1] == 404
    assert refusal(aws.invoke, FunctionName="echo", InvocationType="DryRun", Payload="{")[1] == 400
    assert not Execution.objects.exists()

    reply = aws.invoke(FunctionName="echo", InvocationType="Event")

    assert (reply["StatusCode"], reply["Payload"].read()) == (202, b"")
    assert Execution.objects.get().status == "RUNNING"


def test_a_plain_function_is_no_durable_execution(aws):
    reply = aws.invoke(FunctionName="plain", Payload="[1]")

    assert json.load(reply["Payload"]) == [1]
    assert "DurableExecutionArn" not in reply
    assert aws.list_durable_executions_by_function(FunctionName="plain")["DurableExecutions"] == []
    assert refusal(aws.get_durable_execution, DurableExecutionArn=Execution.objects.get().arn)[1] == 404


@pytest.mark.parametrize(
    ("members", "version"),
    [
        ({"FunctionName": "priced"}, "2"),
        ({"FunctionName": "priced", "Qualifier": "$LATEST"}, "2"),
        ({"FunctionName": "priced", "Qualifier": "prod"}, "1"),
        ({"FunctionName": "priced:1", "Qualifier": "1"}, "1"),
        ({"FunctionName": "123456789012:function:priced:prod"}, "1"),
        ({"FunctionName": "arn:aws:lambda:us-east-1:123456789012:function:priced:1"}, "1"),
    ],
)
def test_names_and_qualifiers(aws, engine, members, version):
    engine.function(lambda event, context: "1", name="priced", version=1, aliases=["prod"])
    engine.function(lambda event, context: "2", name="priced", version=2)

    reply = aws.invoke(**members)

    assert json.load(reply["Payload"]) == reply["ExecutedVersion"] == version


def test_qualifiers_that_disagree_or_do_not_exist(aws):
    assert refusal(aws.invoke, FunctionName="echo:1", Qualifier="2")[:2] == ("InvalidParameterValueException", 400)
    assert refusal(aws.invoke, FunctionName="echo", Qualifier="7")[:2] == ("ResourceNotFoundException", 404)


def test_a_name_is_started_once(aws):
    first, again = (aws.invoke(FunctionName="echo", Payload="1", DurableExecutionName="order-1") for _ in range(2))
    other = refusal(aws.invoke, FunctionName="echo", Payload="2", DurableExecutionName="order-1")

    assert first["DurableExecutionArn"] == again["DurableExecutionArn"]
    assert again["Payload"].read() == b"1"
    assert other[:2] == ("DurableExecutionAlreadyStartedException", 409)


def test_a_duplicate_whose_result_is_gone_is_no_error(aws, engine):
    engine.function(
        lambda event, context: 1, name="keyed", idempotency_key="id", retention_days=1, idempotency_expires_after=10**6
    )
    aws.invoke(FunctionName="keyed", Payload='{"id": 1}')
    engine.advance(2 * 86400)

    reply = aws.invoke(FunctionName="keyed", Payload='{"id": 1, "delivery": 2}')

    assert "FunctionError" not in reply
    assert json.load(reply["Payload"])["resultGone"] is True


def test_the_handler_gets_the_tenant_and_client_context(aws, engine):
    @engine.function
    def who(event, context):
        return [context.lambda_context.tenant_id, context.lambda_context.client_context.custom]

    reply = aws.invoke(FunctionName="who", TenantId="blue 7", ClientContext=encoded({"custom": {"a": 1}, "client": 3}))

    assert json.load(reply["Payload"]) == ["blue 7", {"a": 1}]


@pytest.mark.parametrize("context", ["not base64", encoded([1]), "/w==", encoded({"a": "x" * 3000})])
def test_a_bad_client_context_starts_nothing(aws, context):
    name, status, message = refusal(aws.invoke, FunctionName="echo", ClientContext=context)

    assert (name, status) == ("InvalidRequestContentException", 400)
    assert "ClientContext" in message
    assert not Execution.objects.exists()


def test_the_log_tail(aws, engine):
    engine.function(lambda event, context: [context.logger.info("line %d", n) for n in range(300)], name="chatty")

    tail = base64.b64decode(aws.invoke(FunctionName="chatty", LogType="Tail")["LogResult"])

    assert len(tail) == 4096
    assert tail.endswith(b"line 299\n")


def test_a_payload_of_six_megabytes_passes_and_one_byte_more_does_not(aws, engine):
    engine.function(lambda event, context: len(event), name="size")
    largest = json.dumps("x" * (limits.INPUT_BYTES - 2))

    assert json.load(aws.invoke(FunctionName="size", Payload=largest)["Payload"]) == limits.INPUT_BYTES - 2
    assert refusal(aws.invoke, FunctionName="size", Payload=largest + " ")[:2] == ("RequestTooLargeException", 413)


def test_a_key_without_sight_of_data_learns_only_how_it_ended(aws):
    blind = lambda_client(new_key("operator", sees_data=False))

    succeeded = blind.invoke(FunctionName="echo", Payload='"secret"', LogType="Tail")
    failed = blind.invoke(FunctionName="declined")

    assert succeeded["Payload"].read() == b"null"
    assert "LogResult" not in succeeded
    assert failed["FunctionError"] == "Unhandled"
    assert b"4242" not in failed["Payload"].read()


def test_a_call_with_no_slot_left_starts_nothing(aws, monkeypatch):
    monkeypatch.setattr(waiting_calls, "_slots", threading.BoundedSemaphore(0))

    assert refusal(aws.invoke, FunctionName="echo")[:2] == ("TooManyRequestsException", 429)
    assert not Execution.objects.exists()
    assert aws.invoke(FunctionName="echo", InvocationType="Event")["StatusCode"] == 202


def test_a_wait_that_runs_out_leaves_the_execution_running(aws, engine, monkeypatch):
    engine.function(lambda event, context: context.create_callback().result(), name="slow", timeout=1)
    monkeypatch.setattr(invoke, "WAIT_SECONDS", 0)

    reply = aws.invoke(FunctionName="slow")

    assert json.load(reply["Payload"])["errorType"] == "Invoke.StillRunning"
    assert aws.get_durable_execution(DurableExecutionArn=reply["DurableExecutionArn"])["Status"] == "RUNNING"


def test_under_gunicorn_a_caller_who_has_hung_up_is_not_waited_for(aws, monkeypatch):
    monkeypatch.undo()  # this call really waits
    ours, theirs = socket.socketpair()
    client = lambda_client(send=lambda request: deliver(request, **{"gunicorn.socket": ours}))
    with ours:
        with theirs:
            assert not waiting_calls._has_hung_up(SimpleNamespace(META={"gunicorn.socket": ours}))

        assert json.load(client.invoke(FunctionName="approval")["Payload"])["errorType"] == "Invoke.StillRunning"
        assert aws.list_functions()["Functions"]
