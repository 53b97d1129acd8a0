"""Who can sign in to the pages, and as what.

In a host project the user table is the host's. Our admins may give any of its accounts a role here, but may set the
password of, or deactivate, only an account that was made here and has no powers there. Accounts are made here only
if `sign_ins.by_password()`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model, password_validation
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils.crypto import salted_hmac

from executions.auth import audit, grants, principal, sign_ins, throttle
from executions.auth.principal import Principal
from executions.database import sql
from executions.errors import Conflict, Forbidden, Invalid, NotFound
from executions.formats import payloads
from executions.models import Installation, Member, Role

UNCHANGED: Any = object()
PASSWORD_CHARS = 1024


@dataclass(frozen=True)
class Account:
    username: str
    role: str
    functions: list[str] | None
    sees_data: bool
    groups: list[str]
    active: bool
    managed: bool  # our admins may set its password and deactivate it
    last_login: Any
    revision: str  # changes with its access or its password, so that a form can say which state it showed


class Changed(Conflict):
    """The user is no longer as the form showed them."""


def listed(who: Principal) -> QuerySet[Any]:
    """The users who have a role, by username. `describe` turns one into an Account."""
    who.require_unlimited_admin()
    return _with_a_role()


def describe(user: Any) -> Account:
    grant = _grant(user) or Member(role=Role.ADMIN)
    groups = sorted(group.name for group in user.groups.all()) if hasattr(user, "groups") else []
    active, managed = user.is_active, grant.managed and not _has_powers(user)
    access = (grant.role, grant.functions, grant.sees_data, groups, active, managed)
    revision = salted_hmac(__name__, repr((user.pk, user.password, access)), algorithm="sha256").hexdigest()
    return Account(user.get_username(), *access, user.last_login, revision)


def get(who: Principal, username: str) -> Account:
    who.require_unlimited_admin()
    return describe(_existing(username))


def create(
    who: Principal,
    username: str,
    password: str | None,
    role: str,
    functions: Iterable[str] | None = None,
    sees_data: bool = True,
    groups: Iterable[str] = (),
    reason: str = "",
) -> Account:
    """Make an account or, with no password, give a role to one that the host project already has."""
    with _managing(who):
        username = _username(username)
        user = _named(get_user_model()._default_manager.all(), username)
        if user is not None and (password or _grant(user)):
            raise Conflict(f"There is already a user named {user.get_username()!r}.")
        managed = user is None
        if user is None:
            user = _new_user(username, password)
        Member.objects.create(user=user, managed=managed, **grants.checked(role, functions, sees_data))
        _set_groups(user, [*groups, *describe(user).groups])
        return _record(who, "create_user", user, reason)


def update(
    who: Principal,
    username: str,
    *,
    role: str = UNCHANGED,
    functions: Iterable[str] | None = UNCHANGED,
    sees_data: bool = UNCHANGED,
    groups: Iterable[str] = UNCHANGED,
    password: str = UNCHANGED,
    active: bool = UNCHANGED,
    reason: str = "",
    revision: str | None = None,
) -> Account:
    """Raises Changed if `revision` is given and is no longer the account's."""
    with _managing(who):
        user = _existing(username, revision)
        before = describe(user)
        member = _grant(user) or Member(user=user, role=Role.ADMIN)
        member.role = member.role if role is UNCHANGED else grants.role(role)
        member.functions = member.functions if functions is UNCHANGED else grants.functions(functions)
        member.sees_data = member.sees_data if sees_data is UNCHANGED else sees_data
        member.save()
        if groups is not UNCHANGED:
            _set_groups(user, groups)
        if password is not UNCHANGED or active not in (UNCHANGED, user.is_active):
            _change_account(user, before, password, user.is_active if active is UNCHANGED else active)
        after = _record(who, "update_user", user, reason, password_set=password is not UNCHANGED)
        if (before.role, before.functions, before.active) != (after.role, after.functions, after.active):
            grants.halt_jobs_of(before.username)
        return after


def remove(who: Principal, username: str, reason: str = "", revision: str | None = None) -> None:
    """Take a user's role away. An account that was made here goes with it; the host project's stays."""
    with _managing(who):
        user = _existing(username, revision)
        if getattr(user, "is_superuser", False):
            raise Conflict("A superuser always has a role here. Give them a lesser one instead.")
        account = _record(who, "remove_user", user, reason)
        (user if account.managed else user.durable_member).delete()
        grants.halt_jobs_of(account.username)


@contextmanager
def _managing(who: Principal) -> Iterator[None]:
    who.require_unlimited_admin()
    with sql.atomic():
        # One at a time, or two admins could each demote the other.
        list(Installation.objects.select_for_update())
        had_admin = _has_admin()
        yield
        if had_admin and not _has_admin():
            raise Conflict("This would leave no active admin with access to everything. Make another one first.")


def _has_admin() -> bool:
    candidates = _with_a_role().filter(Q(durable_member=None) | Q(durable_member__role=Role.ADMIN))
    return any(who and who.functions is None and who.sees_data for who in map(principal.of_user, candidates))


def _with_a_role() -> QuerySet[Any]:
    model: Any = get_user_model()
    fields = {field.name for field in model._meta.get_fields()}
    superuser = Q(is_superuser=True) if "is_superuser" in fields else Q()
    users = model._default_manager.filter(Q(durable_member__isnull=False) | superuser).select_related("durable_member")
    return users.prefetch_related(*fields & {"groups"}).order_by(model.USERNAME_FIELD)


def _grant(user: Any) -> Member | None:
    return getattr(user, "durable_member", None)


def _has_powers(user: Any) -> bool:
    if getattr(user, "is_staff", False) or getattr(user, "is_superuser", False):
        return True
    return hasattr(user, "user_permissions") and (
        user.user_permissions.exists() or user.groups.filter(permissions__isnull=False).exists()
    )


def _username(text: str) -> str:
    username = get_user_model().normalize_username(grants.label(text, "A username", 150))
    if ":" in username:
        raise Invalid("A username cannot hold a colon: the audit trail keeps that for API keys and the system.")
    return username


def _named(users: QuerySet[Any], username: str) -> Any:
    field = users.model.USERNAME_FIELD
    return users.filter(**{field: username}).first() or users.filter(**{f"{field}__iexact": username}).first()


def _existing(username: str, revision: str | None = None) -> Any:
    user = _named(_with_a_role(), username.strip()) if username.isprintable() else None
    if user is None:
        raise NotFound(f"There is no user named {username[:150]!r}.")
    if revision not in (None, describe(user).revision):
        raise Changed(f"Nothing was done, because {user.get_username()} has changed since this form was opened.")
    return user


def _new_user(username: str, password: str | None) -> Any:
    if not password and not sign_ins.by_password():
        raise Invalid(f"This site has no account named {username!r}. Give the username that they sign in with.")
    if not password:
        raise Invalid(f"There is no account named {username!r} yet, so it needs a password.")
    model: Any = get_user_model()
    user = model(**{model.USERNAME_FIELD: username})
    set_password(user, password)
    with _as_refusal():
        user.full_clean()
    user.save()
    return user


def _change_account(user: Any, account: Account, password: str, active: bool) -> None:
    if not account.managed:
        raise Forbidden(
            f"The account {account.username!r} is staff or was not made here, so only its role can be changed here. "
            "The `changepassword` command sets its password."
        )
    if password is not UNCHANGED:
        set_password(user, password)
        throttle.forget(account.username)
    if active != user.is_active:
        sign_ins.end_all(user)
    user.is_active = active
    user.save()


def set_password(user: Any, password: str) -> None:
    sign_ins.require_passwords()
    if not 1 <= len(password) <= PASSWORD_CHARS or not password.isprintable():
        raise Invalid(f"A password must be 1 to {PASSWORD_CHARS:,} printable characters.")
    with _as_refusal():
        password_validation.validate_password(password, user)
    user.set_password(password)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None


def _set_groups(user: Any, names: Iterable[str]) -> None:
    wanted = set(grants.groups(names))
    if not hasattr(user, "groups"):
        if wanted:
            raise Invalid("This project's user model has no groups.")
        return
    changed = wanted ^ {group.name for group in user.groups.all()}
    if powerful := Group.objects.filter(name__in=changed, permissions__isnull=False).first():
        raise Forbidden(f"The group {powerful.name!r} carries Django permissions, so its members are not set here.")
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in wanted])


def _record(who: Principal, action: str, user: Any, reason: str, **details: Any) -> Account:
    account = describe(_with_a_role().get(pk=user.pk))
    grant = {part: getattr(account, part) for part in ("role", "functions", "sees_data", "groups", "active")}
    audit.record(who, action, reason=payloads.reason(reason), user=account.username, **grant, **details)
    return account
