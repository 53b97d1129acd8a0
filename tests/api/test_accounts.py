import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import User

PASSWORD = "a long enough phrase"


def test_a_key_is_shown_once_works_and_is_revoked(api, client):
    wanted = {"name": "ci", "role": "Operator ", "functions": ["pay"], "expires_at": "2099-01-01T00:00:00+01:00"}
    made = api.post("/keys", wanted)
    assert (made.status_code, made["Cache-Control"].count("no-store")) == (201, 1)
    headers = {"Authorization": f"bearer  {made.data['token']} "}
    me = client.get("/api/v1/me", headers=headers).json()
    assert me == {"name": "key:ci", "role": "operator", "functions": ["pay"], "sees_data": True, "groups": []}
    listed = api.get("/keys")
    assert listed.data["items"][0]["expires_at"] == "2098-12-31T23:00:00.000000Z"
    assert not any(made.data[part].encode() in listed.content for part in ("token", "secret_access_key"))
    assert api.post(f"/keys/{made.data['access_key_id']}/revoke").data["state"] == "revoked"
    assert client.get("/api/v1/me", headers=headers).json()["detail"] == "This key is revoked."


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer é", "Basic YTpi"])
def test_no_good_token_is_a_401(engine, client, header):
    reply = client.get("/api/v1/executions", headers={"Authorization": header})
    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")


def test_a_sign_in_cookie_is_not_a_key(engine, client):
    client.force_login(User.objects.create_superuser("admin"))
    assert client.get("/api/v1/executions").status_code == 401


def test_users(api):
    for name in ("operator", "approver"):
        assert api.post("/users", {"username": name, "password": PASSWORD, "role": name}).status_code == 201
    assert [user["username"] for user in api.all("/users", limit=1)] == ["approver", "operator"]
    changed = api.patch("/users/approver", {"groups": ["finance"], "functions": ["pay"], "password": PASSWORD * 2}).data
    assert (changed["role"], changed["groups"], changed["functions"]) == ("approver", ["finance"], ["pay"])
    assert authenticate(username="approver", password=PASSWORD * 2)
    assert api.patch("/users/approver", {"functions": None}).data == changed | {"functions": None}
    assert api.patch("/users/approver", {"active": None}).status_code == 400
    assert api.delete("/users/approver").status_code == 204
    assert api.get("/users/approver").status_code == 404
    assert PASSWORD.encode() not in api.get("/audit").content
