import pytest
from django.contrib.auth.models import Group, Permission, User
from django.db import connection

from executions.auth import first_admin, principal, user_access, users
from executions.errors import Conflict, Forbidden, Invalid
from tests.support.runs import ADMIN

pytestmark = pytest.mark.usefixtures("engine")
PASSWORD = "a long enough phrase"


def principal_of(username):
    return next(iter(user_access.of_user(User.objects.get(username=username))), None)


def test_a_users_grant_follows_each_change():
    users.create(ADMIN, " approver ", PASSWORD, "approver", ["pay"], groups=["finance"])
    assert principal_of("approver") == principal.Principal("approver", "approver", {"pay"}, True, {"finance"})
    users.update(ADMIN, "Approver", role="viewer", functions=None, sees_data=False, groups=[])
    assert principal_of("approver") == principal.Principal("approver", "viewer", None, False)
    users.update(ADMIN, "approver", active=False)
    assert principal_of("approver") is None


@pytest.mark.parametrize("username", ["key:ci", "system:scheduler", "key\uff1aci", "two words", "", "a\x00"])
def test_a_username_cannot_pose_as_anything_else(username):
    with pytest.raises(Invalid):
        users.create(ADMIN, username, PASSWORD, "viewer")


@pytest.mark.parametrize("password", [None, "", "short", "password123"])
def test_a_new_account_needs_a_good_password(password):
    with pytest.raises(Invalid, match="password"):
        users.create(ADMIN, "viewer", password, "viewer")
    assert not User.objects.exists()


def test_a_name_is_taken_whatever_its_letter_case():
    users.create(ADMIN, "viewer", PASSWORD, "viewer")
    with pytest.raises(Conflict):
        users.create(ADMIN, "Viewer", PASSWORD, "viewer")


@pytest.mark.parametrize(
    "change", [{"role": "operator"}, {"active": False}, {"functions": ["pay"]}, {"sees_data": False}]
)
def test_the_last_admin_stays(change):
    users.create(ADMIN, "admin", PASSWORD, "admin")
    with pytest.raises(Conflict, match="no active admin"):
        users.update(ADMIN, "admin", **change)
    with pytest.raises(Conflict, match="no active admin"):
        users.remove(ADMIN, "admin")
    assert principal_of("admin") == principal.Principal("admin", "admin")
    User.objects.create_superuser("root")
    users.update(ADMIN, "admin", **change)
    assert principal_of("admin") != principal.Principal("admin", "admin")


@pytest.mark.parametrize("powers", [{}, {"is_staff": True}, {"is_superuser": True}])
def test_a_host_projects_account_gets_a_role_but_cannot_be_taken_over(powers):
    User.objects.create_user("theirs", password=PASSWORD, **powers)
    User.objects.create_superuser("root")
    with pytest.raises(Conflict):
        users.create(ADMIN, "theirs", "another long phrase", "viewer")
    assert not users.create(ADMIN, "theirs", None, "viewer").managed
    for change in ({"password": "another long phrase"}, {"active": False}):
        with pytest.raises(Forbidden):
            users.update(ADMIN, "theirs", **change)
    theirs = User.objects.get(username="theirs")
    assert (theirs.check_password(PASSWORD), theirs.is_active) == (True, True)


def test_removing_a_role_leaves_the_host_projects_account():
    User.objects.create_user("theirs")
    users.create(ADMIN, "theirs", None, "viewer")
    users.remove(ADMIN, "theirs")
    assert principal_of("theirs") is None


def test_an_account_that_the_host_has_since_promoted_is_out_of_reach():
    users.create(ADMIN, "ours", PASSWORD, "viewer")
    User.objects.get().user_permissions.add(Permission.objects.first())
    with pytest.raises(Forbidden):
        users.update(ADMIN, "ours", password="another long phrase")


def test_an_approval_group_is_no_way_into_the_hosts_permissions():
    Group.objects.create(name="editors").permissions.add(Permission.objects.first())
    with pytest.raises(Forbidden, match="editors"):
        users.create(ADMIN, "ours", PASSWORD, "viewer", groups=["editors"])
    assert not User.objects.exists()


def test_no_password_is_hashed_inside_a_transaction(monkeypatch):
    hash_password, in_transaction = User.set_password, []

    def noting(user, password):
        in_transaction.append(connection.in_atomic_block)
        hash_password(user, password)

    monkeypatch.setattr(User, "set_password", noting)
    first_admin.create(first_admin.link_path().split("/")[-2], "admin", PASSWORD)
    users.create(ADMIN, "viewer", PASSWORD, "viewer")
    users.update(ADMIN, "viewer", password="another long phrase")
    assert in_transaction == [False] * 3
    assert User.objects.get(username="viewer").check_password("another long phrase")
