"""Roles of Django groups, and roles that wait for an account of a host project."""

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.test import Client

from durable_admin import request_approval
from executions.auth import approvers, group_roles, users
from executions.errors import Conflict
from executions.models import AuditEntry
from tests.support.api import Api
from tests.support.browser import PASSWORD, signed_in
from tests.support.runs import ADMIN

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def host(settings):
    del settings.DURABLE_PASSWORD_SIGN_IN


def member_of(*groups, username="theirs"):
    user, browser = User.objects.create_user(username, f"{username}@example.com"), Client()
    user.groups.set(Group.objects.get_or_create(name=name)[0] for name in groups)
    browser.force_login(user)
    return browser


def test_a_django_groups_role_holds_at_once_and_only_for_its_members(host):
    api, browser = Api(), member_of("support")
    assert browser.get("/").status_code == 403
    body = {"source": "django", "name": " support ", "role": "operator", "groups": ["refunds"], "reason": "Rota"}
    made = api.post("/group-roles", body).data
    assert browser.get("/").context["who"].role == "operator"
    assert member_of("sales", username="other").get("/").status_code == 403
    assert [address for _, address in approvers.of_group("support")] == ["theirs@example.com"]
    assert [address for _, address in approvers.of_group("refunds")] == ["theirs@example.com"]

    assert api.patch(f"/group-roles/{made['id']}", {"functions": ["pay"]}).data == made | {"functions": ["pay"]}
    assert browser.get("/").context["who"].functions == {"pay"}
    assert api.delete(f"/group-roles/{made['id']}").status_code == 204
    assert (browser.get("/").status_code, api.all("/group-roles")) == (403, [])
    trail = AuditEntry.objects.filter(action__endswith="group_role").order_by("id")
    assert [(entry.action, entry.details["group"], entry.reason) for entry in trail] == [
        ("create_group_role", "support", "Rota"),
        ("update_group_role", "support", ""),
        ("remove_group_role", "support", ""),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "already has a role"),
        ({"name": "Support"}, "Letter case"),
        ({"name": " "}, "printable"),
        ({"source": "ldap"}, "provider or django"),
        ({"name": "new", "groups": ["finance"]}, "viewer cannot answer"),
    ],
)
def test_a_mistaken_group_role_is_refused(change, cause):
    api, body = Api(), {"source": "django", "name": Group.objects.create(name="support").name, "role": "viewer"}
    api.post("/group-roles", body)
    assert cause in api.post("/group-roles", body | change).data["detail"]


def test_the_group_of_the_last_admin_keeps_its_role():
    member_of("platform")
    role = group_roles.create(ADMIN, "django", "platform", "admin")
    with pytest.raises(Conflict, match="no active admin"):
        group_roles.remove(ADMIN, str(role.id))


def test_a_stale_form_changes_no_group_role():
    browser, role = signed_in(), group_roles.create(ADMIN, "django", "support", "operator")
    address = f"/settings/group-roles/{role.id}/edit/"
    form = {"revision": browser.get(address).context["revision"], "role": "operator", "reach": "all"}
    group_roles.update(ADMIN, str(role.id), role="viewer")
    assert browser.post(address, form).status_code == 409
    assert group_roles.get(ADMIN, str(role.id)).role == "viewer"


def test_a_viewer_whose_other_group_approves_can_answer(engine):
    engine.function(name="pay")(lambda event, context: request_approval(context, "Pay?", group="finance"))
    run = engine.start("pay")
    group_roles.create(ADMIN, "django", "staff", "viewer"), group_roles.create(ADMIN, "django", "finance", "approver")
    browser = member_of("staff", "finance")
    assert browser.get(f"/executions/{run.id}/").status_code == 200
    assert browser.get(f"/executions/{run.id}/stop/").status_code == 403
    browser.post(f"/approvals/{run.callbacks[0]}/", {"approve": ""})
    assert AuditEntry.objects.get(action="approve").actor == "theirs"


def test_someone_switches_only_between_the_accesses_that_they_have():
    group_roles.create(ADMIN, "django", "staff", "viewer")
    group_roles.create(ADMIN, "django", "payments", "operator", ["pay"])
    browser = member_of("staff", "payments")
    operator, viewer = browser.get("/settings/").context["accesses"]
    assert browser.post("/settings/switch/", {"access": viewer, "next": "/jobs/"}).url == "/jobs/"
    assert browser.get("/").context["who"].role == "viewer"
    assert f'value="{operator}"' in browser.get("/executions/start/").text
    Group.objects.get(name="staff").user_set.clear()
    assert browser.get("/").context["who"].role == "operator"
    assert browser.post("/settings/switch/", {"access": viewer}).status_code == 409


def test_a_role_waits_for_an_account_of_the_host_project(host):
    api, grant = Api(), {"role": "operator", "groups": ["finance", "editors"]}
    for name in ("Theirs", "withdrawn"):
        assert api.post("/users", {"username": name} | grant).data["invited"]
    assert api.post("/users", {"username": "theirs", "role": "admin"}).status_code == 409
    assert api.patch("/users/theirs", {"password": PASSWORD}).status_code == 409
    assert api.delete("/users/withdrawn").status_code == 204
    assert (User.objects.count(), Group.objects.count()) == (0, 0)
    Group.objects.create(name="editors").permissions.add(Permission.objects.first())

    who = member_of().get("/").context["who"]
    assert (who.role, who.groups) == ("operator", {"finance"})
    assert member_of(username="withdrawn").get("/").status_code == 403
    assert (api.all("/users", invited=True), api.get("/users/theirs").data["managed"]) == ([], False)
    assert AuditEntry.objects.get(action="accept_invitation").actor == "theirs"


def test_the_variables_open_no_way_into_a_host_project(host, settings, monkeypatch, client):
    del settings.DURABLE_OIDC
    for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET"):
        monkeypatch.setenv(f"DURABLE_OIDC_{name}", "made-up")
    assert "not set up" in client.get("/accounts/oidc/").text


def test_an_address_is_set_only_for_an_account_that_was_made_here():
    api = Api()
    body = {"username": "ours", "password": PASSWORD, "role": "approver", "email": " ours@example.com "}
    assert api.post("/users", body).data["email"] == "ours@example.com"
    assert api.patch("/users/ours", {"email": "nonsense"}).status_code == 400
    member_of(), users.create(ADMIN, "theirs", None, "viewer")
    assert api.patch("/users/theirs", {"email": "mine@example.com"}).status_code == 403
