"""Verifying AWS Signature Version 4, by signing the request again with botocore's signer."""

import hashlib
import hmac
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote, urlencode

from botocore.auth import SIGV4_TIMESTAMP, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from django.http import HttpRequest

from executions.errors import Forbidden
from executions.lambda_api.routes import Route

SKEW = timedelta(minutes=5)
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 +Credential=(?P<key>\w+)/(?P<day>\d{8})/(?P<region>[\w-]+)/(?P<service>[\w-]+)/aws4_request"
    r", *SignedHeaders=(?P<headers>[\w;-]+), *Signature=(?P<signature>[0-9a-f]{64})",
    re.ASCII,
)


class Unsigned(Forbidden):
    lambda_name = "MissingAuthenticationTokenException"


class Incomplete(Forbidden):
    lambda_name = "IncompleteSignatureException"


class Mismatch(Forbidden):
    lambda_name = "InvalidSignatureException"


@dataclass(frozen=True)
class Claim:
    """What a request says about its signature."""

    access_key_id: str
    region: str
    timestamp: str
    headers: list[str]
    signature: str


class _Signer(SigV4Auth):
    def headers_to_sign(self, request: AWSRequest) -> object:
        return request.headers  # the caller chose them, and may have signed some that botocore leaves out


def claim_of(request: HttpRequest, route: Route | None) -> Claim:
    if not (authorization := request.headers.get("Authorization", "").strip()):
        raise Unsigned("Sign the request with SigV4 and an API key from `durable-admin create_key`.")
    if not (parts := _AUTHORIZATION.fullmatch(authorization)):
        raise Incomplete("The Authorization header is not an AWS4-HMAC-SHA256 signature.")
    timestamp, headers = request.headers.get("X-Amz-Date", ""), parts["headers"].lower().split(";")
    _check_time(timestamp)
    if unsigned := {"host", "x-amz-date", *_meaningful_headers(request, route)} - set(headers):
        raise Incomplete(f"The header {min(unsigned)} must be among the SignedHeaders.")
    if (parts["day"], parts["service"]) != (timestamp[:8], "lambda"):
        raise Mismatch("The credential must be scoped to the day of X-Amz-Date and to the service 'lambda'.")
    return Claim(parts["key"], parts["region"], timestamp, headers, parts["signature"])


def _check_time(timestamp: str) -> None:
    try:
        signed_at = datetime.strptime(timestamp, SIGV4_TIMESTAMP).replace(tzinfo=UTC)
    except ValueError:
        raise Incomplete("The X-Amz-Date header must be a time such as 20260131T235959Z.") from None
    now = datetime.now(UTC)
    if abs(now - signed_at) > SKEW:
        # The AWS SDKs know these words, and correct their clocks.
        verdict = "Signature expired" if signed_at < now else "Signature not yet current"
        raise Mismatch(f"{verdict}: {timestamp} is more than 5 minutes from {now.strftime(SIGV4_TIMESTAMP)}.")


def _meaningful_headers(request: HttpRequest, route: Route | None) -> Iterator[str]:
    shape = route.operation.input_shape if route else None
    for member in shape.members.values() if shape else ():
        if member.serialization.get("location") == "header" and member.serialization["name"] in request.headers:
            yield member.serialization["name"].lower()


def verify(claim: Claim, secret: str, request: HttpRequest, path: str, route: Route | None, body: bytes) -> None:
    """`path` is the part after any URL prefix."""
    body_hash = hashlib.sha256(body).hexdigest()
    if request.headers.get("X-Amz-Content-SHA256", body_hash) != body_hash:
        raise Mismatch("X-Amz-Content-SHA256 is not the hash of the body.")
    signer = _Signer(Credentials(claim.access_key_id, secret), "lambda", claim.region)
    # WSGI hands over header bytes as Latin-1.
    headers = {name: request.headers.get(name, "").encode("latin-1").decode(errors="replace") for name in claim.headers}
    # A proxy may have put its own Host. The header that it keeps the first in needs no trust: the signature decides.
    hosts = [headers["host"], *request.headers.get("X-Forwarded-Host", "").split(",")[:1]]
    for target in _targets(request, path, route):
        for host in filter(None, hosts):
            signed = AWSRequest(request.method, f"http://host{target}", headers | {"host": host}, body)
            signed.context["timestamp"] = claim.timestamp
            expected = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
            if hmac.compare_digest(expected, claim.signature):
                return
    raise Mismatch(
        "The signature does not match. Check the secret access key, and that a proxy passes on the Host header."
    )


def _targets(request: HttpRequest, path: str, route: Route | None) -> Iterator[str]:
    """The signed path and query: as they arrived, or as an SDK writes them.

    The second is for a proxy that decodes the path or strips a prefix, and a server that does not keep the raw one.
    """
    if (raw := request.META.get("REQUEST_URI") or request.META.get("RAW_URI", "")).startswith("/"):
        yield raw
    query = urlencode(parse_qsl(request.META.get("QUERY_STRING", ""), keep_blank_values=True), quote_via=quote)
    yield f"{quote(request.path.removesuffix(path))}{route.encoded_path() if route else quote(path)}?{query}"
