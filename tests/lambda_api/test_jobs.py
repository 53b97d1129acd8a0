from datetime import timedelta

import pytest

from executions.database import clock
from tests.support.jobs import run_jobs
from tests.support.lambda_api import refusal

APPROVAL = {"FunctionName": "approval"}
RUNNING = APPROVAL | {"ExecutionStatuses": ["RUNNING"]}


def progress(aws, job):
    reply = aws.get_durable_execution_job(**APPROVAL, JobId=job["JobId"])
    details = reply["StopDurableExecutionsByFunctionDetails"]
    return reply["JobStatus"], details["ApproximateExecutionsToStopCount"], details["StoppedExecutionCount"]


def test_a_job_stops_what_matched_when_it_began(aws, engine, start):
    first, second, paused = (start("approval") for _ in range(3))
    aws.pause_durable_execution(**paused)

    job = aws.stop_durable_executions_by_function(**RUNNING, StopReason="bad deploy")
    later = start("approval")
    assert progress(aws, job) == ("IN_PROGRESS", 2, 0)
    run_jobs(engine, 2)

    assert progress(aws, job) == ("COMPLETED", 2, 2)
    statuses = [aws.get_durable_execution(**arn)["Status"] for arn in (first, second, paused, later)]
    assert statuses == ["STOPPED", "STOPPED", "PAUSED", "RUNNING"]
    assert refusal(aws.cancel_durable_execution_job, **APPROVAL, JobId=job["JobId"])[1] == 409
    assert refusal(aws.get_durable_execution_job, FunctionName="echo", JobId=job["JobId"])[1] == 404


def test_a_dry_run_only_counts(aws, engine, start):
    arn = start("approval")

    job = aws.stop_durable_executions_by_function(**RUNNING, DryRun=True)
    run_jobs(engine, 2)

    assert progress(aws, job) == ("COMPLETED", 1, 0)
    assert aws.get_durable_execution(**arn)["Status"] == "RUNNING"


def test_one_job_at_a_time_until_it_is_cancelled(aws, engine, start):
    arn = start("approval")
    job = aws.stop_durable_executions_by_function(**RUNNING)
    assert refusal(aws.stop_durable_executions_by_function, **RUNNING)[:2] == ("ResourceConflictException", 409)

    for _ in range(2):
        assert aws.cancel_durable_execution_job(**APPROVAL, JobId=job["JobId"])["JobStatus"] == "CANCELLED"
    dry = aws.stop_durable_executions_by_function(**RUNNING, Qualifier="$LATEST", DryRun=True)
    run_jobs(engine, 2)

    def listed(**members):
        pages = aws.get_paginator("list_durable_execution_jobs").paginate(**APPROVAL, **members)
        return [row["JobId"] for page in pages for row in page["Jobs"]]

    assert aws.get_durable_execution(**arn)["Status"] == "RUNNING"
    assert listed(MaxItems=1) == [dry["JobId"], job["JobId"]]
    assert listed(JobStatuses=["CANCELLED", "FAILED"]) == listed(DryRun=False) == [job["JobId"]]
    assert listed(Qualifier="$LATEST") == [dry["JobId"]]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"ExecutionStatuses": ["SUCCEEDED"]}, "must be one of"),
        ({"ExecutionStatuses": ["PAUSED", "PAUSED"]}, "twice"),
        ({"FunctionName": "priced:prod"}, "alias"),
    ],
)
def test_bad_filters(aws, engine, members, cause):
    engine.function(lambda event, context: 1, name="priced", version=1, aliases=["prod"])

    assert cause in refusal(aws.stop_durable_executions_by_function, **RUNNING | members)[2]


def test_started_before_cannot_be_far_ahead(aws):
    ahead = clock.now() + timedelta(hours=1)

    assert "15 minutes" in refusal(aws.stop_durable_executions_by_function, **RUNNING, StartedBefore=ahead)[2]
