from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlsplit

import pytest
from botocore import xform_name
from botocore.exceptions import ClientError
from django.urls import include, path

from executions.auth import api_keys
from executions.lambda_api import dispatch
from executions.models import Callback, Execution
from tests.support.lambda_api import IN_PROCESS, deliver, lambda_client, new_key, refusal
from tests.support.runs import ADMIN

urlpatterns = [path("team/durable/", include("executions.urls"))]

READS = {name for name in dispatch.OPERATIONS if name.startswith(("Get", "List"))} - {"GetDurableExecutionState"}
ANSWERS = {name for name in dispatch.OPERATIONS if name.startswith("Send")}
ALLOWED = {
    "viewer": READS,
    "approver": ANSWERS,
    "operator": dispatch.OPERATIONS.keys() - {"DeleteDurableExecution", "UpdateFunctionConfiguration"},
    "admin": dispatch.OPERATIONS.keys(),
}
INVALID_SIGNATURE = ("InvalidSignatureException", 403)


def status_of_each_operation(client, arn):
    known = arn | {
        "FunctionName": "approval",
        "CallbackId": Callback.objects.get().id,
        "CheckpointToken": "AAAA",
        "JobId": "none",
        "ExecutionStatuses": ["RUNNING"],
    }
    statuses = {}
    for name in dispatch.OPERATIONS:
        required = client.meta.service_model.operation_model(name).input_shape.required_members
        members = {member: known[member] for member in required}
        try:
            reply = getattr(client, xform_name(name))(
                **members, **{"InvocationType": "Event"} if name == "Invoke" else {}
            )
        except ClientError as error:
            reply = error.response
        statuses[name] = reply["ResponseMetadata"]["HTTPStatusCode"]
    return statuses


@pytest.mark.parametrize("role", ALLOWED)
def test_every_operation_answers_only_its_roles(start, role):
    statuses = status_of_each_operation(lambda_client(new_key(role)), start("approval"))

    assert {name for name, status in statuses.items() if status != 403} == ALLOWED[role]
    assert max(statuses.values()) < 500


def test_no_operation_reaches_a_function_outside_a_keys_limits(start):
    statuses = status_of_each_operation(lambda_client(new_key(functions=["echo"])), start("approval"))

    assert {name for name, status in statuses.items() if status not in (403, 404)} == {"ListFunctions"}
    assert Execution.objects.get().status == "RUNNING"


def test_a_limited_key_sees_neither_the_name_nor_the_code_of_another_function(engine, aws, start):
    engine.function(lambda event, context: context.invoke("declined", 1, name="call"), name="caller")
    arn, limited = start("caller"), lambda_client(new_key("viewer", functions=["caller"]))

    def seen_by(client):
        return str([client.get_durable_execution_history(**arn)["Events"], client.get_durable_execution(**arn)])

    for secret in ("'declined'", "context.step(decline"):
        assert secret in seen_by(aws)
        assert secret not in seen_by(limited)


def test_no_operation_answers_a_wrong_secret(start):
    impostor = lambda_client(replace(new_key(), secret_access_key="made-up"))

    assert set(status_of_each_operation(impostor, start("approval")).values()) == {403}


def test_unknown_and_revoked_keys(aws):
    key = new_key()
    api_keys.revoke(ADMIN, key.access_key_id)

    for unusable in (key, replace(key, access_key_id="MADEUP")):
        assert refusal(lambda_client(unusable).list_functions)[:2] == ("UnrecognizedClientException", 403)


@pytest.mark.parametrize(
    ("authorization", "error"),
    [("", "MissingAuthenticationTokenException"), ("Bearer token", "IncompleteSignatureException")],
)
def test_an_unsigned_request(aws, client, authorization, error):
    response = client.get("/2015-03-31/functions", headers={"Authorization": authorization})

    assert (response.status_code, response["X-Amzn-ErrorType"]) == (403, error)


@pytest.mark.parametrize(
    "change",
    [
        lambda request: setattr(request, "body", b'"other"'),
        lambda request: setattr(request, "url", request.url.replace("echo", "plain")),
        lambda request: setattr(request, "url", request.url + "?Qualifier=1"),
        lambda request: setattr(request, "url", request.url.replace("127.0.0.1", "localhost")),
        lambda request: request.headers.update({"X-Amz-Invocation-Type": "DryRun"}),
        lambda request: request.headers.update({"X-Amz-Tenant-Id": "added"}),
        lambda request: request.headers.update({"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}),
    ],
    ids=["body", "path", "query", "host", "header", "new header", "no body hash"],
)
def test_a_request_that_was_changed_after_signing(aws, change):
    def send(request):
        change(request)
        return deliver(request)

    assert refusal(lambda_client(send=send).invoke, FunctionName="echo", InvocationType="Event", Payload="1")[1] == 403
    assert not Execution.objects.exists()


@pytest.mark.parametrize(("minutes", "verdict"), [(-6, "expired"), (6, "not yet current"), (-3, None), (3, None)])
def test_clock_skew(aws, monkeypatch, minutes, verdict):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime.now(UTC) + timedelta(minutes=minutes))

    if verdict:
        name, status, message = refusal(aws.list_functions)
        assert ((name, status), verdict in message) == (INVALID_SIGNATURE, True)
    else:
        assert aws.list_functions()["Functions"]


def target_of(request):
    return urlsplit(request.url)._replace(scheme="", netloc="").geturl()


@pytest.mark.parametrize(
    "send",
    [
        lambda request: deliver(request, RAW_URI=""),
        lambda request: deliver(request, unquote(target_of(request))),
        lambda request: deliver(request, HTTP_HOST="localhost:8000", HTTP_X_FORWARDED_HOST="127.0.0.1:1"),
    ],
    ids=["no raw path", "proxy that decodes", "proxy with its own host"],
)
def test_behind_other_servers(start, send):
    assert lambda_client(send=send).get_durable_execution_history(**start("echo"), MaxItems=1)["NextMarker"]


@pytest.mark.parametrize("raw", [{}, {"RAW_URI": ""}])
def test_included_under_a_prefix(start, settings, raw):
    arn = start("echo")
    settings.ROOT_URLCONF = __name__
    client = lambda_client(url=f"{IN_PROCESS}/team/durable", send=lambda request: deliver(request, **raw))

    assert client.get_durable_execution(**arn)["Status"] == "SUCCEEDED"


def test_behind_a_proxy_that_strips_a_prefix(start):
    def send(request):
        return deliver(request, target_of(request).removeprefix("/outer"), SCRIPT_NAME="/outer")

    assert lambda_client(url=f"{IN_PROCESS}/outer", send=send).get_durable_execution(**start("echo"))["Result"]
