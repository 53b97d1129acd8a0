from datetime import timedelta

import pytest

from executions.database import clock
from executions.models import AuditEntry, Callback
from tests.support.lambda_api import refusal

CONFLICT = ("ResourceConflictException", 409)


def waiting_callback():
    return {"CallbackId": Callback.objects.get(status="WAITING").id}


def test_stop_keeps_the_error_and_a_second_stop_changes_nothing(aws, start):
    arn, error = start("approval"), {"ErrorType": "Cancelled", "ErrorMessage": "By the customer."}

    first = aws.stop_durable_execution(**arn, Error=error)
    second = aws.stop_durable_execution(**arn)

    reply = aws.get_durable_execution(**arn)
    assert (reply["Status"], reply["Error"]) == ("STOPPED", error)
    assert first["StopTimestamp"] == second["StopTimestamp"] == reply["EndTimestamp"]
    assert AuditEntry.objects.get(action="stop").actor == "key:admin"


def test_a_pause_holds_the_deadline_and_lets_callbacks_complete(aws, engine, start):
    arn = start("approval")
    deadline = aws.get_durable_execution(**arn)["ExpectedExecutionTimeoutTimestamp"]

    assert aws.pause_durable_execution(**arn, Reason="outage")["ResponseMetadata"]["HTTPStatusCode"] == 202
    engine.advance(2 * 86400)
    aws.send_durable_execution_callback_success(**waiting_callback(), Result=b"1")
    engine.settle()

    paused = aws.get_durable_execution(**arn)
    assert (paused["Status"], paused["PauseDetails"]["Reason"]) == ("PAUSED", "outage")
    assert paused["ExpectedExecutionTimeoutTimestamp"] == paused["StartTimestamp"] + timedelta(days=366)
    aws.resume_durable_execution(**arn)
    assert aws.get_durable_execution(**arn)["ExpectedExecutionTimeoutTimestamp"] >= deadline + timedelta(days=2)
    engine.settle()
    assert aws.get_durable_execution(**arn)["Status"] == "SUCCEEDED"


def test_a_repeated_client_token_succeeds_and_does_nothing(aws, start):
    arn = start("approval")
    aws.pause_durable_execution(**arn, ClientToken="one")
    aws.pause_durable_execution(**arn, ClientToken="one")
    assert refusal(aws.pause_durable_execution, **arn, ClientToken="two")[:2] == CONFLICT
    assert "other parameters" in refusal(aws.pause_durable_execution, **arn, ClientToken="one", Reason="x")[2]

    aws.resume_durable_execution(**arn, ClientToken="one")
    aws.resume_durable_execution(**arn, ClientToken="one")
    aws.pause_durable_execution(**arn, ClientToken="one")

    assert aws.get_durable_execution(**arn)["Status"] == "RUNNING"
    assert refusal(aws.resume_durable_execution, **arn)[:2] == CONFLICT
    clock.advance(901)
    aws.pause_durable_execution(**arn, ClientToken="one")
    assert aws.get_durable_execution(**arn)["Status"] == "PAUSED"


def test_only_what_has_ended_can_be_deleted(aws, start):
    arn = start("approval")
    assert refusal(aws.delete_durable_execution, **arn)[:2] == CONFLICT
    aws.stop_durable_execution(**arn)

    assert aws.delete_durable_execution(**arn)["DeletionRequestTimestamp"] <= clock.now()
    assert refusal(aws.get_durable_execution, **arn)[1] == 404


def test_a_second_answer_changes_nothing(aws, engine, start):
    arn, callback = start("approval"), waiting_callback()
    aws.send_durable_execution_callback_heartbeat(**callback)
    aws.send_durable_execution_callback_success(**callback, Result="déjà, not JSON".encode())

    for answer in ("success", "failure", "heartbeat"):
        late = refusal(getattr(aws, f"send_durable_execution_callback_{answer}"), **callback)
        assert late[:2] == ("CallbackTimeoutException", 400)
    engine.settle()
    assert aws.get_durable_execution(**arn)["Result"] == '"d\\u00e9j\\u00e0, not JSON"'


@pytest.mark.parametrize("members", [{"Error": {"ErrorMessage": "No budget."}}, {}])
def test_a_failure_reaches_the_handler(aws, engine, start, members):
    arn = start("approval")

    aws.send_durable_execution_callback_failure(**waiting_callback(), **members)
    engine.settle()

    reply = aws.get_durable_execution(**arn)
    assert reply["Status"] == "FAILED"
    assert ("No budget." in reply["Error"]["ErrorMessage"]) == bool(members)


@pytest.mark.parametrize("unknown", ["Ab9/x+Y//z==", "/a/succeed", "a" * 1024])
@pytest.mark.parametrize("answer", ["success", "failure", "heartbeat"])
def test_an_unknown_callback_id_is_not_found(aws, unknown, answer):
    send = getattr(aws, f"send_durable_execution_callback_{answer}")

    assert refusal(send, CallbackId=unknown)[:2] == ("ResourceNotFoundException", 404)
