"""Talking to the OpenID Connect provider: the authorization code flow, with PKCE, a state and a nonce.

Nothing of the provider's is cached. Sign-ins are rare, so each can afford to find out that the provider is down, or
has new signing keys. Authlib is imported only then, because every process that makes a link imports the pages.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.http import HttpRequest

from executions.auth import claims
from executions.auth.sign_ins import Provider
from executions.errors import Forbidden, Invalid, Refused

logger = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_ADVICE = {
    "invalid_client": "An admin must check DURABLE_OIDC_CLIENT_ID and DURABLE_OIDC_CLIENT_SECRET.",
    "unauthorized_client": "An admin must check the client's secret, and allow it the authorization code flow.",
    "invalid_scope": "An admin must set DURABLE_OIDC_SCOPES to scopes that this client may ask for.",
    "invalid_grant": "Please try again.",
}


class ProviderFailed(Refused):
    http_status = 502


class NotBegunHere(Invalid):
    def __init__(self) -> None:
        super().__init__(
            "This sign-in has already been used, is over an hour old, or began in another browser or at another "
            "address. Please sign in again. Your browser must accept this site's cookies."
        )


def begin(request: HttpRequest, provider: Provider, redirect_uri: str, note: Any, *, ask_again: bool = False) -> str:
    """The address at the provider to send the visitor to. `note_of` gives the note back when they return."""
    with _explained(provider):
        client = _client(provider)
        begun = client.create_authorization_url(redirect_uri, **({"prompt": "login"} if ask_again else {}))
    url: str = begun.pop("url")
    client.save_authorize_data(request, redirect_uri=redirect_uri, note=note, **begun)
    return url


def note_of(request: HttpRequest, provider: Provider) -> Any:
    """Raises NotBegunHere, so that nobody else's link can sign this browser in, or put words on our page."""
    begun = _registered(provider).framework.get_state_data(request.session, request.GET.get("state"))
    if begun is None:
        raise NotBegunHere()
    return begun["note"]


def finish(request: HttpRequest, provider: Provider) -> claims.Identity:
    with _explained(provider):
        client = _client(provider)
        token = client.authorize_access_token(request)
        # Authlib puts the claims of the ID token, once it has checked them, under "userinfo".
        if "id_token" not in token:
            raise _failed("The provider sent no ID token. An admin must allow this client the scope openid.")
        checked, userinfo = token["userinfo"], {}
        if not claims.are_complete(checked, provider.groups_claim) and "userinfo_endpoint" in client.server_metadata:
            userinfo = client.userinfo(token=token)
    subject = checked["sub"]
    if not isinstance(subject, str) or not subject.isprintable() or not 1 <= len(subject) <= 255:
        raise _failed("The provider's ID token has a subject that is not 1 to 255 printable characters.")
    return claims.identity(provider.issuer, provider.groups_claim, checked, userinfo)


def problem(provider: Provider) -> str | None:
    """What keeps us from reading the provider's description and signing keys. Only a sign-in tries the secret."""
    try:
        with _explained(provider):
            _client(provider).fetch_jwk_set()
    except ProviderFailed as failure:
        return str(failure)
    return None


def _registered(provider: Provider) -> Any:
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "durable",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )


def _client(provider: Provider) -> Any:
    # Visitors who wait for a slow provider must not hold the database connections that everyone else needs.
    if not connection.in_atomic_block:
        connection.close()
    client = _registered(provider)
    metadata = client.load_server_metadata()
    if missing := [name for name in _ENDPOINTS if not metadata.get(name)]:
        raise _failed(f"The provider at {provider.issuer} does not publish its {missing[0]}.")
    # Some providers send groups only for this scope, and others refuse a scope that they do not know.
    usual = ["email", "profile", *{"groups"}.intersection(metadata.get("scopes_supported") or ())]
    client.client_kwargs["scope"] = " ".join(dict.fromkeys(["openid", *(provider.scopes or usual)]))
    methods = metadata.get("token_endpoint_auth_methods_supported") or ()
    if "client_secret_post" in methods and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


@contextmanager
def _explained(provider: Provider) -> Iterator[None]:
    import requests
    from authlib.common.errors import AuthlibBaseError

    where = f"The sign-on provider at {provider.issuer}"
    check_issuer = "An admin must check DURABLE_OIDC_ISSUER."
    try:
        yield
    except requests.exceptions.SSLError as error:
        advice = "An admin must check its certificate. REQUESTS_CA_BUNDLE names the file of a private authority."
        raise _failed(f"{where} could not be reached securely. {advice}", error) from None
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _failed(f"{where} is not answering. Try again shortly.", error) from None
    except requests.HTTPError as error:
        reply: Any = error.response
        status, url = reply.status_code, reply.url
        advice = check_issuer if status == 404 else "Try again shortly, and tell an admin if it goes on."
        raise _failed(f"The sign-on provider answered {url} with HTTP status {status}. {advice}") from None
    except AuthlibBaseError as error:
        raise _refusal(str(error.error), str(error.description or "")[:300]) from None
    except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
        # These are what Authlib raises for a reply that is not JSON, or is JSON of another shape.
        raise _failed(f"{where} sent a reply that is not OpenID Connect. {check_issuer}", error) from None


def _refusal(code: str, description: str) -> Refused:
    said = f"{code[:60]}: {description}" if description else code[:60]
    if code == "access_denied":
        return Forbidden(f"The sign-in was cancelled, or the provider does not let you use this application ({said}).")
    if code == "mismatching_issuer":
        given = description.partition(" does not match")[0]
        return _failed(f"{given} does not match DURABLE_OIDC_ISSUER. An admin must make them the same.")
    clocks = "An admin must compare this server's clock with the provider's."
    advice = clocks if code == "expired_token" or "future" in description else _ADVICE.get(code, "Tell an admin.")
    return _failed(f"The sign-in failed ({said}). {advice}")


def _failed(message: str, cause: Exception | None = None) -> ProviderFailed:
    logger.warning("Single sign-on: %r%s", message, f" Cause: {cause!r}" if cause else "")
    return ProviderFailed(message)
