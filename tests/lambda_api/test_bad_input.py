"""Requests that no SDK would send, properly signed."""

import json
from urllib.parse import quote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from django.db import OperationalError

from executions.lambda_api import dispatch, routes
from executions.models import Callback, Execution
from tests.support.lambda_api import IN_PROCESS, deliver, new_key, refusal

INVOKE = "/2015-03-31/functions/echo/invocations"
LIST = "/2025-12-01/functions/echo/durable-executions"
ODD_VALUES = [None, True, -1, 10**30, 1.5, "", "\x00", "\ud800", "é" * 9000, [], [None], [{}], {}, {"ErrorType": 1}]


@pytest.fixture
def send(aws):
    key = new_key()

    def send(method, target, body=b"", headers=None):
        request = AWSRequest(method, IN_PROCESS + target, {"X-Amz-Invocation-Type": "Event"} | (headers or {}), body)
        SigV4Auth(Credentials(key.access_key_id, key.secret_access_key), "lambda", "eu-west-1").add_auth(request)
        return deliver(request.prepare())

    return send


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"a": ', 400, "not valid JSON"),
        (b'{"a": "\x00"}', 400, "NUL"),
        (b'"\\ud800"', 400, "lone surrogate"),
        (b"NaN", 400, "not valid JSON"),
        (b'"\xff"', 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested"),
        (b" " * (dispatch.BODY_BYTES + 1), 413, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_payload_is_named_and_starts_nothing(send, body, status, cause):
    response = send("POST", INVOKE, body)

    assert (response.status_code, cause in response.json()["message"]) == (status, True)
    assert not Execution.objects.exists()


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (f"{LIST}?MaxItems=ten", "MaxItems must be a whole number"),
        (f"{LIST}?MaxItems=1001", "1,000"),
        (f"{LIST}?ReverseOrder=maybe", "true or false"),
        (f"{LIST}?Statuses=ASLEEP", "must be one of"),
        (f"{LIST}?StartedAfter=soon", "StartedAfter must be a time"),
        (f"{LIST}?DurableExecutionName=a%00", "NUL"),
        (f"{LIST}?Marker=garbled", "garbled"),
        (f"{LIST}?" + "a=1&" * 1500 + "a=1", "too many"),
        ("/2015-03-31/functions/a%20b", "not a function name"),
        ("/2015-03-31/nothing", "no Lambda operation"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_path_or_query_is_named(send, target, cause):
    response = send("GET", target)

    assert (response.status_code // 100, cause in response.json()["message"]) == (4, True)


@pytest.mark.parametrize("name", dispatch.OPERATIONS)
@pytest.mark.slow
def test_no_value_in_any_member_causes_a_server_error(send, start, name):
    labels = start("approval") | {"FunctionName": "approval", "CallbackId": Callback.objects.get().id}
    operation = routes.service().operation_model(name)
    method, shape = operation.http["method"], operation.input_shape
    path, valid = routes.Route(operation, labels).encoded_path(), {"CheckpointToken": "AAAA", "JobId": "none"}
    requests = [(path, body) for body in (b"{", b"[]", b"\xff", b"[" * 9999, b"1e999999", b'{"a":' * 9999)]
    for value in ODD_VALUES:
        text = quote(str(value), errors="surrogatepass")
        for member, described in shape.members.items():
            if described.serialization.get("location") == "uri":
                requests.append((path.replace(quote(labels[member], safe=""), text), b""))
            query = "&".join(f"{key}={sent}" for key, sent in (valid | {member: text}).items())
            body = valid | {"ExecutionStatuses": ["PAUSED"], member: value, "ErrorMessage": value, "StackTrace": value}
            requests.append((f"{path}?{query}", json.dumps(body).encode()))

    for target, body in requests:
        assert send(method, target, body).status_code < 500, (target[:300], body[:300])


def test_a_database_outage_is_an_error_that_sdks_retry(aws, monkeypatch):
    def away(access_key_id):
        raise OperationalError("connection refused")

    monkeypatch.setattr(dispatch.api_keys, "signing_key", away)

    assert refusal(aws.list_functions)[:2] == ("ServiceException", 503)
