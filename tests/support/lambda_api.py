"""Real boto3 clients for the Lambda API."""

import io
from functools import cache
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from django.test import Client
from urllib3 import HTTPResponse

from executions.auth import api_keys
from tests.support.runs import ADMIN

IN_PROCESS = "http://127.0.0.1:1"


@cache
def _session():
    return boto3.Session(aws_access_key_id="made-up", aws_secret_access_key="made-up")


def new_key(role="admin", **grant):
    return api_keys.create(ADMIN, role, role, **grant)


def aws_environment(key, url):
    """For an SDK in another process."""
    return {
        "AWS_ACCESS_KEY_ID": key.access_key_id,
        "AWS_SECRET_ACCESS_KEY": key.secret_access_key,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def lambda_client(key=None, url=IN_PROCESS, send=None, verify=None, **config):
    """Without a url, its requests go to Django's test client and open no socket."""
    key = key or new_key()
    client = _session().client(
        "lambda",
        endpoint_url=url,
        verify=verify,
        region_name="us-east-1",
        aws_access_key_id=key.access_key_id,
        aws_secret_access_key=key.secret_access_key,
        config=Config(retries={"total_max_attempts": 1}, proxies={}, **config),
    )
    if url.startswith(IN_PROCESS):
        client.meta.events.register("before-send", lambda request, **_: _as_aws(request, (send or deliver)(request)))
    return client


def deliver(request, target=None, **environ):
    """Hands a signed request to Django as the web server would."""
    url = urlsplit(request.url)
    target = target or url._replace(scheme="", netloc="").geturl()
    headers = {name: value.decode() if isinstance(value, bytes) else value for name, value in request.headers.items()}
    headers.pop("Content-Length", None)
    extra = {"HTTP_HOST": url.netloc, "RAW_URI": target} | environ
    kind = headers.pop("Content-Type", "")
    return Client().generic(request.method, target, request.body or b"", kind, headers=headers, **extra)


def _as_aws(request, response):
    raw = HTTPResponse(io.BytesIO(response.content), preload_content=False)
    return AWSResponse(request.url, response.status_code, dict(response.headers), raw)


def refusal(call, **members):
    """The error name, HTTP status and message that the call fails with."""
    with pytest.raises(ClientError) as raised:
        call(**members)
    reply = raised.value.response
    return reply["Error"]["Code"], reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Message"]
