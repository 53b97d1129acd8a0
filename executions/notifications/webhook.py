"""Signing and posting a webhook, as the Standard Webhooks specification describes."""

import base64
import hmac
import time
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

_TIMEOUT_SECONDS = 10
_SHORTEST_SECRET = 16


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Only the configuration says where data may go."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # chat services put a secret in it
    signing_key: bytes = field(repr=False)

    @property
    def origin(self) -> str:
        """As much of the URL as may be shown."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    def post(self, message_id: str, body: str) -> str | None:
        """None if the receiver took it. Otherwise, why not."""
        timestamp = str(int(time.time()))  # this machine's clock, which the receiver compares with its own
        signature = hmac.digest(self.signing_key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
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
        except OSError as error:
            return str(getattr(error, "reason", error)) or type(error).__name__
        except HTTPException as error:  # its text is the receiver's, which may repeat the URL
            return f"The reply was not HTTP ({type(error).__name__})"
        return None


def checked(url: object, secret: object, url_option: str, secret_option: str) -> Webhook:
    """A refusal names the option, and never shows its value."""
    if not isinstance(url, str) or not _is_plain_http_url(url := url.strip()):
        raise ImproperlyConfigured(
            f"{url_option} must be an http:// or https:// URL, without spaces, a user name or a password."
        )
    text = secret.strip() if isinstance(secret, str) else ""
    signing_key = text.encode()
    if text.startswith("whsec_"):
        encoded = text.removeprefix("whsec_")
        try:
            signing_key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            raise ImproperlyConfigured(f"After whsec_, {secret_option} must be base64.") from None
    if len(signing_key) < _SHORTEST_SECRET:
        raise ImproperlyConfigured(
            f"Webhooks are signed, so {secret_option} needs at least {_SHORTEST_SECRET} random bytes. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return Webhook(url, signing_key)


def _is_plain_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(well_formed) and "@" not in parts.netloc and url.isascii() and url.isprintable() and " " not in url
