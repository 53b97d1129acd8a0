"""What is sent to the provider, what is checked in its replies, and what a visitor is told when it is at fault."""

import socket
import time

import pytest
from django.contrib.auth.models import User
from django.test import Client
from joserfc import jwt
from joserfc.jwk import ECKey

from executions.auth import group_roles, oidc
from tests.auth.sign_on.provider import REDIRECT_URI, query_of
from tests.support.api import Api
from tests.support.runs import ADMIN

pytestmark = pytest.mark.slow
DISCOVERY, JWKS = "/.well-known/openid-configuration", "/.well-known/jwks.json"
KEY = ECKey.generate_key("P-256", {"kid": "ours"})


@pytest.fixture(autouse=True)
def _staff(provider):
    group_roles.create(ADMIN, "provider", "staff", "viewer")


def sign_in_with_id_token(provider, changes, signed_by=KEY):
    """The provider publishes a new signing key, and issues an ID token that is right but for `changes`."""
    browser = Client()
    provider.alterations[DISCOVERY] = lambda sent: sent | {"id_token_signing_alg_values_supported": ["ES256"]}
    provider.alterations[JWKS] = lambda _: {"keys": [KEY.as_dict(private=False)]}
    url = browser.get("/accounts/oidc/").url
    now, asked = int(time.time()), query_of(url)
    claims = {"iss": provider.url, "sub": "u1", "aud": asked["client_id"], "nonce": asked["nonce"]}
    claims |= {"iat": now, "exp": now + 3600} | changes
    token = jwt.encode({"alg": "ES256", "kid": "ours"}, claims, signed_by, algorithms=["ES256"])
    provider.alterations["/token/"] = lambda sent: sent | {"id_token": token}
    provider.set_claims("u1", groups=["staff"], email="ops@example.com", email_verified=True)
    return browser.get(provider.authorize(url, "u1"))


def test_each_sign_in_has_its_own_state_nonce_and_proof_key(provider, client):
    provider.set_claims("u1", groups=["staff"])
    urls = [client.get(f"/accounts/oidc/?next={page}").url for page in ("/jobs/", "//elsewhere.invalid/")]
    first, second = map(query_of, urls)
    assert all(first[name] != second[name] for name in ("state", "nonce", "code_challenge"))
    assert (first["code_challenge_method"], first["redirect_uri"]) == ("S256", REDIRECT_URI)
    assert first["scope"] == "openid email profile"

    back = provider.authorize(urls[0], "u1")
    assert "began in another browser" in Client().get(back).text
    assert client.get(back).url == "/jobs/"
    assert client.get(back).url == "/"  # the Back button
    assert client.get(provider.authorize(urls[1], "u1")).url == "/"  # a second tab


def test_claims_that_are_only_in_userinfo_count(provider):
    assert sign_in_with_id_token(provider, {}).status_code == 302
    assert User.objects.get().email == "ops@example.com"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nonce": "another"}, "nonce"),
        ({"aud": "another"}, "aud"),
        ({"iss": "https://another.invalid"}, "iss"),
        ({"exp": 1}, "clock"),
        ({"iat": 2**33}, "clock"),
        ({"sub": "u2"}, "does not match the ID token"),
    ],
)
def test_a_wrong_id_token_signs_nobody_in(provider, changes, cause):
    reply = sign_in_with_id_token(provider, changes)
    assert (reply.status_code, User.objects.count()) == (502, 0)
    assert cause in reply.context["problem"]


def test_an_id_token_must_have_the_providers_signature(provider):
    assert "bad_signature" in sign_in_with_id_token(provider, {}, ECKey.generate_key("P-256", {"kid": "ours"})).text


@pytest.mark.parametrize(
    ("path", "alter", "cause"),
    [
        ("/token/", lambda _: 503, "HTTP status 503"),
        ("/token/", lambda _: "<html>", "not OpenID Connect"),
        ("/token/", lambda sent: {"access_token": "x", "token_type": "Bearer"}, "no ID token"),
        ("/token/", lambda sent: sent | {"id_token": "nonsense"}, "failed"),
        (JWKS, lambda _: {"keys": []}, "failed"),
        (JWKS, lambda _: [], "not OpenID Connect"),
        ("/userinfo/", lambda _: 500, "HTTP status 500"),
    ],
)
def test_a_fault_of_the_providers_is_explained_and_costs_nobody_their_access(provider, path, alter, cause):
    earlier = provider.sign_in("u1", groups=["staff"])
    provider.alterations[path] = alter
    reply = provider.sign_in("u1").reply
    assert reply.status_code == 502
    assert cause in reply.context["problem"]
    assert earlier.get("/").status_code == 200


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (lambda _: 404, "DURABLE_OIDC_ISSUER"),
        (lambda _: "<html>", "DURABLE_OIDC_ISSUER"),
        (lambda _: [1], "DURABLE_OIDC_ISSUER"),
        (lambda sent: sent | {"issuer": "https://another.invalid"}, "'https://another.invalid' of the server metadata"),
        (lambda sent: sent | {"jwks_uri": None}, "jwks_uri"),
    ],
)
def test_a_wrong_issuer_is_explained_to_visitors_and_admins(provider, client, alter, cause):
    provider.alterations[DISCOVERY] = alter
    assert cause in client.get("/accounts/oidc/").context["problem"]
    assert cause in Api().get("/sign-on").data["provider"]["problem"]


@pytest.mark.parametrize("listens", [False, True])
def test_a_provider_that_is_down_or_silent_is_explained(configure, client, monkeypatch, listens):
    monkeypatch.setattr(oidc, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        configure(DURABLE_OIDC_ISSUER=f"http://127.0.0.1:{silent.getsockname()[1]}")
        reply = client.get("/accounts/oidc/")
    assert (reply.status_code, "is not answering" in reply.text, "with a password" in reply.text) == (502, True, True)


def test_a_wrong_secret_is_named_and_never_shown(provider, configure):
    configure(DURABLE_OIDC_CLIENT_SECRET="not-the-secret")
    assert "DURABLE_OIDC_CLIENT_SECRET" in provider.sign_in("u1").reply.text
    reply = Api().get("/sign-on")
    assert reply.data["provider"]["problem"] is None
    assert "not-the-secret" not in reply.text


def test_a_refusal_at_the_provider_is_shown_only_to_whoever_began_the_sign_in(client):
    back = "/accounts/oidc/callback/?error=access_denied&error_description=Not+assigned&state="
    assert "Not assigned" not in client.get(back + "made-up").text
    reply = client.get(back + query_of(client.get("/accounts/oidc/").url)["state"])
    assert (reply.status_code, "Not assigned" in reply.text) == (403, True)


def test_it_follows_what_the_provider_offers(provider, configure, client):
    offers = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    provider.alterations[DISCOVERY] = lambda sent: sent | offers
    assert provider.sign_in("u1", groups="staff").reply.status_code == 302
    assert "client_secret" in provider.forms["/token/"]
    provider.alterations[DISCOVERY] = lambda sent: sent | {"scopes_supported": ["groups"], "issuer": f"{provider.url}/"}
    assert query_of(client.get("/accounts/oidc/").url)["scope"] == "openid email profile groups"
    configure(DURABLE_OIDC_SCOPES="email, roles")
    asked = query_of(client.get("/accounts/oidc/?another").url)
    assert (asked["scope"], asked["prompt"]) == ("openid email roles", "login")


def test_the_redirect_uri_is_under_the_public_url(client, settings):
    settings.DURABLE_PUBLIC_URL = "https://tools.invalid/durable"
    asked = query_of(client.get("/accounts/oidc/").url)
    assert asked["redirect_uri"] == "https://tools.invalid/durable/accounts/oidc/callback/"
