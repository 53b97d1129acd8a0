"""Where webhooks go, and signing and posting one as the Standard Webhooks specification describes."""

import base64
import hmac
import time
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from executions import conf

_TIMEOUT_SECONDS = 10
_SHORTEST_SECRET = 16


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Only the configuration says where data may go."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Target:
    url: str = field(repr=False)  # chat services put a secret in it
    key: bytes = field(repr=False)

    def post(self, message_id: str, body: str) -> str | None:
        """None if the receiver took it. Otherwise, why not."""
        timestamp = str(int(time.time()))  # this machine's clock, which the receiver compares with its own
        signature = hmac.digest(self.key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "durable-admin",
            "Webhook-Id": message_id,
            "Webhook-Timestamp": timestamp,
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        request = urllib.request.Request(self.url, body.encode(), headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as refusal:
            refusal.close()
            return f"HTTP {refusal.code}"
        except (OSError, HTTPException) as error:
            return str(getattr(error, "reason", error))[:200] or type(error).__name__
        return None


def configured() -> Target | None:
    if not (url := conf.text("DURABLE_WEBHOOK_URL")):
        return None
    if not _is_plain_http_url(url):
        raise ImproperlyConfigured(
            "DURABLE_WEBHOOK_URL must be an http:// or https:// URL, without spaces, a user name or a password."
        )
    secret = conf.text("DURABLE_WEBHOOK_SECRET")
    try:
        key = base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise ImproperlyConfigured("After whsec_, DURABLE_WEBHOOK_SECRET must be base64.") from None
    if len(key) < _SHORTEST_SECRET:
        raise ImproperlyConfigured(
            f"Webhooks are signed: set DURABLE_WEBHOOK_SECRET to at least {_SHORTEST_SECRET} random characters."
        )
    return Target(url, key)


def _is_plain_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(well_formed) and "@" not in parts.netloc and url.isascii() and url.isprintable() and " " not in url
