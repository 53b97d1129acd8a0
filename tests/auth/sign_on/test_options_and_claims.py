import pytest
from django.core.exceptions import ImproperlyConfigured

from executions.auth import claims, sign_ins

THREE = {"DURABLE_OIDC_ISSUER": "https://id.invalid", "DURABLE_OIDC_CLIENT_ID": "a", "DURABLE_OIDC_CLIENT_SECRET": "b"}


@pytest.mark.parametrize("ending", ["", "/", " \r", "/.well-known/openid-configuration"])
def test_an_issuer_is_read_as_people_paste_it(configure, ending):
    configure(**THREE | {"DURABLE_OIDC_ISSUER": f"https://id.invalid/realms/staff{ending}"})
    assert sign_ins.provider().issuer == "https://id.invalid/realms/staff"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DURABLE_OIDC_ISSUER", "id.invalid"),
        ("DURABLE_OIDC_ISSUER", "http://id.invalid"),
        ("DURABLE_OIDC_ISSUER", "http://localhost.invalid"),
        ("DURABLE_OIDC_ISSUER", ""),
        ("DURABLE_OIDC_CLIENT_SECRET", " "),
        ("DURABLE_OIDC_SESSION_HOURS", "0"),
    ],
)
def test_a_wrong_variable_is_named(configure, name, value):
    with pytest.raises(ImproperlyConfigured, match=name):
        configure(**THREE | {name: value})


@pytest.mark.parametrize(
    ("claim", "sent", "groups"),
    [
        ("groups", {"groups": ["b", "a", "a", 7, None, {"x": 1}, "nul\x00", True]}, ["7", "a", "b"]),
        ("groups", {"groups": "CN=Ops Team,DC=example"}, ["CN=Ops Team,DC=example"]),
        ("groups", {"groups": None}, None),
        ("roles", {"roles": {"ops": {"12": "example.com"}}}, ["ops"]),
        ("https://example.com/groups", {"https://example.com/groups": ["a"]}, ["a"]),
        ("resource_access.app.example.roles", {"resource_access": {"app.example": {"roles": ["a"]}}}, ["a"]),
        ("realm_access.roles", {"realm_access": ["roles"]}, None),
    ],
)
def test_the_shapes_of_a_groups_claim(claim, sent, groups):
    assert claims.identity("issuer", claim, {"sub": "u1"} | sent, {}).groups == groups
    assert claims.identity("issuer", claim, {"sub": "u1"}, sent).groups == groups


def test_an_address_is_not_verified_by_the_word_for_another():
    id_token, userinfo = {"sub": "u1", "email": "boss@example.com"}, {"email": "me@example.com", "email_verified": True}
    assert claims.identity("issuer", "groups", id_token, userinfo).email == "me@example.com"
    assert claims.identity("issuer", "groups", id_token, {"email_verified": True}).email == ""
