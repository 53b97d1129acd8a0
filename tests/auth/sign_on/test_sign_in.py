"""Signing in through a real provider, and what the claims then give."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from executions.auth import api_keys, approvers, first_admin, group_roles, users
from executions.auth.principal import Principal
from executions.errors import Conflict, Forbidden, Invalid
from executions.models import AuditEntry, Execution, Member
from executions.models.job import Job
from executions.services import bulk
from tests.support.api import Api
from tests.support.browser import PASSWORD, make_user, signed_in
from tests.support.runs import ADMIN

pytestmark = pytest.mark.slow
VERIFIED = {"email": "ops@example.com", "email_verified": True}


def give(group, role, **grant):
    return group_roles.create(ADMIN, "provider", group, role, **grant)


def who(browser):
    reply = browser.get("/settings/")
    return reply.context["who"] if reply.status_code == 200 else None


def later(monkeypatch, **how_much):
    moment = timezone.now() + timedelta(**how_much)
    monkeypatch.setattr(timezone, "now", lambda: moment)


def test_groups_give_role_functions_and_approval_groups_at_each_sign_in(provider):
    give("payments", "operator", functions=["pay"], groups=["finance"]), give("staff", "viewer", sees_data=False)
    first = provider.sign_in("u1", start="/accounts/oidc/?next=/jobs/", groups=["payments", "chess"], **VERIFIED)
    assert first.reply.url == "/jobs/"
    assert who(first) == Principal("ops@example.com", "operator", {"pay"}, True, {"finance"})
    assert [address for _, address in approvers.of_group("finance")] == ["ops@example.com"]

    second = provider.sign_in("u1", groups=["staff"], email="new@example.com", email_verified=True)
    assert who(first) == who(second) == Principal("ops@example.com", "viewer", None, False)
    assert User.objects.get().email == "new@example.com"
    assert approvers.of_group("finance") == []
    provider.sign_in("u1", groups=["staff", "chess"])
    trail = AuditEntry.objects.filter(actor="system:sign-on").order_by("id")
    assert [(entry.action, entry.details["provider_groups"]) for entry in trail] == [
        ("create_user", ["payments"]),
        ("update_user", ["staff"]),
    ]


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"groups": ["<b>chess</b>"]}, "&lt;b&gt;chess"),
        ({"groups": "sales,staff"}, "none of your groups has a role"),
        ({"groups": []}, "in no group"),
        ({}, "sent no <code>groups</code> claim"),
        ({"_claim_names": {"groups": "src1"}}, "more groups than it will name"),
    ],
)
def test_someone_with_no_mapped_group_is_told_why_and_gets_no_account(provider, claims, cause):
    give("staff", "viewer"), group_roles.create(ADMIN, "django", "<b>chess</b>", "admin")
    browser = provider.sign_in("u1", **claims)
    assert browser.reply.status_code == 403
    assert cause in browser.reply.text
    assert "subject:u1" in browser.reply.text
    assert who(browser) is None
    assert not User.objects.exists()


def test_losing_the_last_group_ends_access_in_every_browser_and_halts_bulk_jobs(provider, engine):
    give("ops", "operator")
    engine.function(name="nap")(lambda event, context: context.wait_for_signal("never"))
    elsewhere = provider.sign_in("u1", groups=["ops"])
    engine.start("nap")
    bulk.submit(who(elsewhere), "pause", Execution.objects.all())
    provider.sign_in("u1", groups=["ops", "chess"])
    assert Job.objects.get().status == "RUNNING"
    assert provider.sign_in("u1", groups=["chess"]).reply.status_code == 403
    assert elsewhere.get("/").status_code == 403
    assert Job.objects.get().status == "HALTED"


def test_a_sign_in_ends_after_its_hours_however_busy_it_is(provider, monkeypatch):
    give("staff", "viewer")
    browser = provider.sign_in("u1", groups=["staff"])
    later(monkeypatch, hours=11)
    browser.get("/accounts/oidc/")  # saves the session again, which moves its expiry
    assert who(browser)
    later(monkeypatch, hours=2)
    assert browser.get("/").url.startswith("/accounts/login/")


def test_an_admin_can_keep_someone_out_whatever_their_groups(provider):
    give("staff", "viewer")
    browser = provider.sign_in("u1", groups=["staff"])
    users.update(ADMIN, "u1", active=False)
    assert who(browser) is None
    assert "deactivated" in provider.sign_in("u1", groups=["staff"]).reply.text
    users.update(ADMIN, "u1", active=True)
    assert who(browser) is None
    assert who(provider.sign_in("u1", groups=["staff"]))


def test_accounts_match_by_issuer_and_subject_alone(provider):
    give("staff", "viewer")
    make_user("admin", "ops@example.com"), make_user("admin", "root")
    seen = [
        who(provider.sign_in("u1", groups=["staff"], **VERIFIED)),
        who(provider.sign_in("u2", groups=["staff"], **VERIFIED)),
        who(provider.sign_in("u3", groups=["staff"], email="ops@example.com", preferred_username="Root@example.com")),
        who(provider.sign_in("u4", groups=["staff"], preferred_username="key:ci")),
    ]
    assert [each.name for each in seen] == ["ops@example.com-2", "ops@example.com-3", "Root-2", "key-ci"]
    assert {each.role for each in seen} == {"viewer"}
    assert User.objects.get(username="Root-2").email == ""

    before = provider.sign_in("u4", groups=["staff"])
    Member.objects.filter(subject="u4").update(issuer="https://former.invalid", role="admin")
    assert who(before) is None
    assert (who(provider.sign_in("u4", groups=["staff"])).role, User.objects.count()) == ("viewer", 7)


def test_an_account_of_the_provider_never_has_a_password(provider):
    give("staff", "viewer")
    assert "password1" not in provider.sign_in("u1", groups=["staff"]).get("/settings/").text
    with pytest.raises(Forbidden, match="single sign-on"):
        users.update(ADMIN, "u1", password=PASSWORD)
    user = User.objects.get()
    user.set_password(PASSWORD), user.save()
    assert "Wrong username" in Client().post("/accounts/login/", {"username": "u1", "password": PASSWORD}).text


def test_a_role_waits_for_a_verified_address_and_is_taken_once(provider):
    api = Api()
    invited = api.post("/users", {"username": " Ops@Example.com", "role": "approver", "groups": ["finance"]})
    assert (invited.status_code, invited.data["invited"], User.objects.count()) == (201, True, 0)
    assert api.patch("/users/ops@example.com", {"role": "operator"}).data["role"] == "operator"
    assert [each["username"] for each in api.all("/users", invited=True)] == ["Ops@Example.com"]
    for unverified in ({}, {"email_verified": False}, {"email_verified": "false"}):
        assert not who(provider.sign_in("u2", email="ops@example.com", **unverified))
    assert not who(provider.sign_in("ops@example.com", preferred_username="ops@example.com"))
    assert not who(provider.sign_in("u2", email="op\u017f@example.com", email_verified=True))

    assert who(provider.sign_in("u1", **VERIFIED)) == Principal("ops@example.com", "operator", groups={"finance"})
    assert who(provider.sign_in("u1")).role == "operator"
    assert not who(provider.sign_in("u2", **VERIFIED))
    assert api.patch("/users/ops@example.com", {"role": None}).data["role"] is None
    assert not who(provider.sign_in("u1", **VERIFIED))


def test_a_role_can_wait_for_a_subject(provider):
    users.create(ADMIN, "subject:auth0|Ab", None, "viewer")
    assert not who(provider.sign_in("auth0|ab"))
    assert who(provider.sign_in("auth0|Ab")).name == "auth0-Ab"
    with pytest.raises(Conflict, match="auth0-Ab"):
        users.create(ADMIN, "subject:auth0|Ab", None, "admin")
    with pytest.raises(Invalid, match="e-mail address"):
        users.create(ADMIN, "someone", None, "viewer")


def test_a_personal_api_key_works_only_while_its_owner_is_an_admin(provider):
    give("admins", "admin"), make_user("admin")
    browser, tokens = provider.sign_in("u1", groups=["admins"]), {}
    for use in ("personal", "service"):
        form = {"form_id": browser.get("/settings/keys/create/").context["form_id"], "reach": "all", "sees_data": "on"}
        made = browser.post("/settings/keys/create/", form | {"name": use, "role": "admin", "use": use})
        tokens[use] = made.context["credentials"].token
    tokens["child"] = api_keys.create(api_keys.authenticate(tokens["personal"]), "child", "viewer").token

    def working():
        callers = {use: Client(headers={"Authorization": f"Bearer {token}"}) for use, token in tokens.items()}
        return {use for use, caller in callers.items() if caller.get("/api/v1/me").status_code == 200}

    assert working() == set(tokens)
    provider.sign_in("u1", groups=[])
    assert working() == {"service"}
    assert {(key["state"], key["owner"]) for key in Api().all("/keys")} == {("active", None), ("suspended", "u1")}
    provider.sign_in("u1", groups=["admins"])
    assert working() == set(tokens)
    User.objects.filter(username="u1").update(last_login=timezone.now() - timedelta(days=31))
    assert working() == {"service"}
    users.remove(ADMIN, "u1"), provider.sign_in("u1", groups=["admins"])
    assert working() == {"service"}


def test_with_passwords_off_none_is_accepted_and_their_sign_ins_end(provider, settings, client):
    browser = signed_in("admin")
    settings.DURABLE_PASSWORD_SIGN_IN = False
    assert who(browser) is None
    assert 'type="password"' not in client.get("/accounts/login/").text
    assert client.post("/accounts/login/", {"username": "admin", "password": PASSWORD}).status_code == 403
    assert Api().post("/users", {"username": "new", "password": PASSWORD, "role": "viewer"}).status_code == 403
    assert first_admin.link_path()


def test_with_passwords_off_the_link_makes_one_first_admin(provider, settings, client):
    settings.DURABLE_PASSWORD_SIGN_IN = False
    link = first_admin.link_path()
    start = f"/accounts/oidc/?first_admin={client.get(link).context['token']}"
    assert client.post(link, {"username": "x", "password1": PASSWORD, "password2": PASSWORD}).status_code == 403
    provider.set_claims("u2")
    too_late = client.get(start).url
    assert who(provider.sign_in("u1", start=start)).is_unlimited_admin
    assert "has been used" in client.get(provider.authorize(too_late, "u2")).text
    assert (first_admin.link_path(), User.objects.count()) == (None, 1)

    give("admins", "admin")
    with pytest.raises(Conflict, match="no active admin"):
        users.update(ADMIN, "u1", role=None)
    provider.sign_in("u1", groups=["admins"]), users.update(ADMIN, "u1", role=None)
    provider.sign_in("u1", groups=[])
    assert client.get(link).status_code == 404
    assert client.get(first_admin.link_path()).status_code == 200


def test_the_admin_group_needs_no_link_and_no_account(provider, configure, settings):
    settings.DURABLE_PASSWORD_SIGN_IN = False
    configure(DURABLE_OIDC_ADMIN_GROUP="platform", DURABLE_OIDC_GROUPS_CLAIM="realm_access.roles")
    assert first_admin.link_path() is None
    assert not who(provider.sign_in("u2", groups=["platform"]))
    assert who(provider.sign_in("u1", realm_access={"roles": ["platform"]})).is_unlimited_admin
