import json
from datetime import UTC, datetime, timedelta

import pytest
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration, InvokeConfig, StepConfig
from aws_durable_execution_sdk_python.serdes import PassThroughSerDes
from botocore.validate import ParamValidator

from executions.database import clock
from executions.models import Execution
from executions.services import actions
from tests.support.lambda_api import lambda_client, new_key, refusal
from tests.support.runs import ADMIN


def history(aws, arn, **members):
    pages = aws.get_paginator("get_durable_execution_history").paginate(**arn, **members)
    return [event for page in pages for event in page["Events"]]


def details(aws, arn, kind):
    return next(event[f"{kind}Details"] for event in history(aws, arn) if event["EventType"] == kind)


def assert_fits_the_model(aws, operation, reply):
    """Every required member is there, with its type."""
    reply.pop("ResponseMetadata")
    report = ParamValidator().validate(reply, aws.meta.service_model.operation_model(operation).output_shape)
    assert not report.has_errors(), report.generate_report()


def test_get_on_a_latest_arn(aws, start):
    arn = start("echo", {"order": 1}, DurableExecutionName="first")

    reply = aws.get_durable_execution(**arn)

    assert ":$LATEST/durable-execution/first/" in reply["DurableExecutionArn"]
    assert (reply["Status"], reply["InputPayload"], reply["Result"]) == ("SUCCEEDED", '{"order": 1}', '{"order": 1}')
    assert reply["DurableConfig"] == {"ExecutionTimeout": 86400, "RetentionPeriodInDays": 14}
    assert reply["StartTimestamp"] <= reply["EndTimestamp"] <= clock.now()
    assert_fits_the_model(aws, "GetDurableExecution", reply)


def test_an_arn_must_name_its_execution(aws, start):
    arn = start("echo", DurableExecutionName="first")["DurableExecutionArn"]

    for wrong in (arn.replace("first", "other"), arn.replace("echo", "approval"), arn[:-3]):
        assert refusal(aws.get_durable_execution, DurableExecutionArn=wrong)[:2] == ("ResourceNotFoundException", 404)
    assert refusal(aws.get_durable_execution, DurableExecutionArn="first")[1] == 400


def test_past_retention_it_is_gone(aws, engine, start):
    arn = start("echo")
    clock.advance(15 * 86400)

    assert refusal(aws.get_durable_execution, **arn)[1] == refusal(aws.get_durable_execution_history, **arn)[1] == 404
    assert aws.list_durable_executions_by_function(FunctionName="echo")["DurableExecutions"] == []


@pytest.mark.parametrize("why", ["not asked for", "not allowed"])
def test_data_is_left_out(aws, start, why):
    paused, failed, succeeded = start("approval", "4242"), start("declined", "4242"), start("echo", "4242")
    aws.pause_durable_execution(**paused, Reason="4242")
    client = aws if why == "not asked for" else lambda_client(new_key("viewer", sees_data=False))

    for arn in (paused, failed, succeeded):
        members = arn | {"IncludeExecutionData": why != "not asked for"}
        reply, events = client.get_durable_execution(**members), history(client, members)
        assert reply["ExecutionDataIncluded"] is False
        assert not {"InputPayload", "Result", "Error"} & reply.keys()
        assert "Reason" not in reply.get("PauseDetails", {})
        assert "Payload" not in json.dumps(events, default=str)
        assert events[0]["ExecutionStartedDetails"]["Input"] == {"Truncated": True}


def test_history_pages_in_both_directions(aws, start):
    arn = start("echo")

    assert [event["EventId"] for event in history(aws, arn, MaxItems=2)] == [1, 2, 3, 4, 5]
    assert [event["EventId"] for event in history(aws, arn, MaxItems=2, ReverseOrder=True)] == [5, 4, 3, 2, 1]
    assert "NextMarker" not in aws.get_durable_execution_history(**arn, MaxItems=5)


def test_large_payloads_make_short_pages(aws, engine, start):
    engine.function(lambda event, context: [len(context.step(lambda: "x" * 900_000)) for _ in range(6)], name="large")
    arn = start("large")

    first = aws.get_durable_execution_history(**arn)

    assert 1 < len(first["Events"]) < 15
    assert [event["EventId"] for event in history(aws, arn)] == list(range(1, 16))


def test_a_stale_or_foreign_marker_is_refused(aws, start):
    arn = start("approval")
    marker = aws.get_durable_execution_history(**arn, MaxItems=1)["NextMarker"]

    assert "another list" in refusal(aws.get_durable_execution_history, **start("echo"), Marker=marker)[2]
    clock.advance(86401)
    assert "stale" in refusal(aws.get_durable_execution_history, **arn, Marker=marker)[2]


def test_a_retry_leaves_a_history_that_lambdas_clients_can_read(aws, engine, start):
    arn = start("declined")
    actions.retry(ADMIN, Execution.objects.get().id, "new card")
    engine.settle()

    reply = aws.get_durable_execution_history(**arn)

    kinds = [event["EventType"] for event in reply["Events"]]
    assert kinds[4:7] == ["ExecutionFailed", "ExecutionResumed", "StepStarted"]
    assert details(aws, arn, "ExecutionResumed")["Reason"]["Payload"] == "Retried: new card"
    assert_fits_the_model(aws, "GetDurableExecutionHistory", reply)


def test_a_missed_heartbeat(aws, engine, start):
    config = CallbackConfig(heartbeat_timeout=Duration(5))
    engine.function(lambda event, context: context.create_callback(config=config).result(), name="beating")
    arn = start("beating")
    engine.advance(6)

    assert details(aws, arn, "CallbackStarted").keys() == {"CallbackId", "HeartbeatTimeout"}
    assert details(aws, arn, "CallbackTimedOut")["Error"]["Payload"]["ErrorType"] == "Callback.Heartbeat"


@pytest.mark.parametrize(
    ("target", "outcome"),
    [("plain", "Succeeded"), ("absent", "Failed"), ("declined", "Failed"), ("slow", "TimedOut")],
)
def test_an_invoke_ends_after_its_callers_invocation(aws, engine, start, target, outcome):
    config = InvokeConfig(tenant_id="blue")
    engine.function(lambda event, context: context.invoke(target, None, config=config), name="caller")
    engine.function(lambda event, context: context.wait(60), name="slow", execution_timeout=5)
    arn = start("caller")
    engine.advance(10)

    reply = aws.get_durable_execution_history(**arn)

    assert [event["EventType"] for event in reply["Events"]][1:5] == [
        "ChainedInvokeStarted",
        "InvocationCompleted",
        f"ChainedInvoke{outcome}",
        "InvocationCompleted",
    ]
    started = details(aws, arn, "ChainedInvokeStarted")
    assert (started["FunctionName"], started["TenantId"], started["Input"]["Payload"]) == (target, "blue", "null")
    assert ("DurableExecutionArn" in started) == (target in ("declined", "slow"))
    assert_fits_the_model(aws, "GetDurableExecutionHistory", reply)


def test_payloads_that_are_not_json_come_back_as_they_were(aws, engine, start):
    @engine.function
    def odd(event, context):
        context.step(lambda: "not json \x00 \ud800", config=StepConfig(serdes=PassThroughSerDes()))
        return float("nan")

    arn = start("odd")

    assert aws.get_durable_execution(**arn)["Result"] == "NaN"
    assert details(aws, arn, "StepSucceeded")["Result"]["Payload"] == "not json \x00 \ud800"


def test_listing_filters(aws, engine, start):
    engine.function(lambda event, context: event or context.wait(9999), name="listed", version=1)
    start("listed", True, DurableExecutionName="a")
    start("listed", False, DurableExecutionName="b")
    engine.advance(10)
    between = clock.now() - timedelta(seconds=5)
    engine.function(lambda event, context: 1, name="listed", version=2)
    start("listed", DurableExecutionName="c")

    def names(**members):
        pages = aws.get_paginator("list_durable_executions_by_function").paginate(FunctionName="listed", **members)
        return "".join(row["DurableExecutionName"] for page in pages for row in page["DurableExecutions"])

    assert (names(), names(MaxItems=1), names(ReverseOrder=True, MaxItems=2)) == ("cba", "cba", "abc")
    assert (names(Statuses=["RUNNING"]), names(Statuses=["SUCCEEDED", "DELETING"])) == ("b", "ca")
    assert (names(Qualifier="1"), names(Qualifier="$LATEST"), names(DurableExecutionName="b")) == ("ba", "c", "b")
    assert (names(StartedBefore=between), names(StartedAfter=between)) == ("ba", "c")
    assert names(StartedAfter=datetime(1, 1, 2, tzinfo=UTC), StartedBefore=datetime(9999, 1, 1, tzinfo=UTC)) == "cba"
    assert refusal(aws.list_durable_executions_by_function, FunctionName="absent")[1] == 404
