import pytest

from executions.lambda_api import routes
from executions.models import AuditEntry
from tests.support.lambda_api import lambda_client, new_key, refusal


def listed(aws, **members):
    pages = aws.get_paginator("list_functions").paginate(**members)
    return [row["FunctionArn"].partition(":function:")[2] for page in pages for row in page["Functions"]]


def test_listing(aws, engine):
    for version in (1, 2):
        engine.function(lambda event, context: 1, name="priced", version=version)
    limited = lambda_client(new_key("viewer", functions=["priced"]))

    assert listed(aws, MaxItems=2) == ["approval", "declined", "echo", "plain", "priced"]
    assert listed(limited) == ["priced"]
    assert listed(limited, FunctionVersion="ALL", MaxItems=1) == ["priced:1", "priced:2"]


def test_only_a_durable_function_has_a_durable_config(aws):
    echo = aws.get_function(FunctionName="echo")["Configuration"]

    assert echo["DurableConfig"] == {"ExecutionTimeout": 86400, "RetentionPeriodInDays": 14}
    assert "DurableConfig" not in aws.get_function_configuration(FunctionName="plain")
    assert refusal(aws.get_function, FunctionName="absent")[:2] == ("ResourceNotFoundException", 404)
    aws.get_waiter("function_updated_v2").wait(FunctionName="echo", WaiterConfig={"MaxAttempts": 1})


def test_a_setting_applies_to_new_executions_and_survives_a_deploy(aws, engine, start):
    before = start("approval")

    reply = aws.update_function_configuration(
        FunctionName="approval", Timeout=7, DurableConfig={"ExecutionTimeout": 60}
    )
    engine.add(engine.functions.values())

    def timeout_of(arn):
        return aws.get_durable_execution(**arn)["DurableConfig"]["ExecutionTimeout"]

    assert reply["DurableConfig"] == {"ExecutionTimeout": 60, "RetentionPeriodInDays": 14}
    assert aws.get_function_configuration(FunctionName="approval")["Timeout"] == 7
    assert (timeout_of(before), timeout_of(start("approval"))) == (86400, 60)
    assert AuditEntry.objects.filter(action="configure_function", actor="key:admin").count() == 1


def test_a_revision_id_guards_against_a_change_in_between(aws):
    revision = aws.get_function_configuration(FunctionName="echo")["RevisionId"]
    aws.update_function_configuration(FunctionName="echo", Timeout=5, RevisionId=revision)

    assert refusal(aws.update_function_configuration, FunctionName="echo", Timeout=6, RevisionId=revision)[1] == 412


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"Timeout": 5401}, "5,400"),
        ({"DurableConfig": {"RetentionPeriodInDays": 91}}, "90"),
        ({"MemorySize": 512}, "MemorySize is unsupported"),
        ({"DurableConfig": {"KMSKeyArn": "arn:aws:kms:x"}}, "KMSKeyArn is unsupported"),
        ({"FunctionName": "plain", "DurableConfig": {"ExecutionTimeout": 5}}, "plain function"),
    ],
)
def test_a_refused_change_changes_nothing(aws, members, cause):
    members = {"FunctionName": "echo", "Timeout": 5} | members

    name, _, message = refusal(aws.update_function_configuration, **members)

    assert (name, cause in message) == ("InvalidParameterValueException", True)
    assert aws.get_function_configuration(FunctionName=members["FunctionName"])["Timeout"] == 900


def test_other_operations_say_that_they_are_unsupported(aws):
    assert refusal(aws.delete_function, FunctionName="echo") == (
        "UnsupportedOperationException",
        400,
        "DeleteFunction is unsupported by Durable Admin.",
    )
    assert "ListTags is unsupported" in refusal(aws.list_tags, Resource="arn:aws:lambda:::function:echo")[2]


def test_the_servers_aws_configuration_does_not_matter(aws, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    routes.service.cache_clear()

    assert routes.service().operation_model("Invoke").http["method"] == "POST"
    assert aws.list_functions()["Functions"]
