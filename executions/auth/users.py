"""Who can sign in to the pages, and as what.

In a host project the user table is the host's. Our admins may give any of its accounts a role here, but may set the
password of, or deactivate, only an account that was made here and has no powers there. Accounts with passwords are
made here only if `sign_ins.by_password()`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth import get_user_model, password_validation
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet

from executions.auth import access_changes, audit, grants, invitations, sign_ins, throttle, user_access
from executions.auth.principal import Principal
from executions.errors import Conflict, Forbidden, Invalid, NotFound
from executions.formats import payloads
from executions.models import Member, Role
from executions.models.member import GroupRole, Invitation

PASSWORD_CHARS = 1024


@dataclass(frozen=True)
class Account:
    username: str
    role: str | None  # their own; None if only their groups give them access
    functions: list[str] | None
    sees_data: bool
    groups: list[str]
    revision: str  # changes with its access or its password, so that a form can say which state it showed
    active: bool = True
    managed: bool = False  # our admins may deactivate it and, unless it has a subject, set its password and address
    email: str = ""
    subject: str | None = None  # who they are at the sign-on provider
    group_roles: list[GroupRole] = field(default_factory=list)
    invited: bool = False  # they have not yet signed in, and there is no account
    last_login: Any = None


def listed(who: Principal) -> QuerySet[Any]:
    """The users who have a role or use single sign-on, by username. `describe` turns one into an Account."""
    who.require_unlimited_admin()
    return user_access.accounts()


def invited(who: Principal) -> QuerySet[Invitation]:
    who.require_unlimited_admin()
    return Invitation.objects.order_by("name")


def describe(user: Any, roles: list[GroupRole] | None = None) -> Account:
    """`user` may be an invitation. `roles` is `user_access.group_roles()`, if it is already at hand."""
    if isinstance(user, Invitation):
        facts = grants.facts(user)
        return Account(user.name, **facts, revision=grants.revision(user.id, facts), invited=True)
    member, groups = _member(user) or Member(role=Role.ADMIN), user_access.django_groups(user)
    facts = {
        "role": member.role or None,
        "functions": member.functions,
        "sees_data": member.sees_data,
        "groups": groups,
        "active": user.is_active,
        "managed": member.managed and not _has_powers(user),
        "email": getattr(user, user.get_email_field_name(), None) or "",
    }
    return Account(
        user.get_username(),
        **facts,
        revision=grants.revision(user.pk, user.password, facts),
        subject=member.subject,
        group_roles=user_access.roles_for(groups, member.provider_groups or (), roles),
        last_login=user.last_login,
    )


def get(who: Principal, username: str) -> Account:
    who.require_unlimited_admin()
    return describe(_existing(username))


def uses_provider(user: Any) -> bool:
    return bool((member := _member(user)) and member.issuer)


def create(
    who: Principal,
    username: str,
    password: str | None,
    role: str,
    functions: Iterable[str] | None = None,
    sees_data: bool = True,
    groups: Iterable[str] = (),
    reason: str = "",
    email: str = "",
    precondition: Callable[[], None] = lambda: None,
) -> Account:
    """Make an account. With no password, give a role to one of the host project's, or to someone yet to sign in.

    `precondition` is called while nobody else can change access, and raises to refuse.
    """
    who.require_unlimited_admin()
    username = _username(username, may_be_subject=not password)
    new_user = _new_user(username, password, email) if password else None
    with access_changes.by_admin(who):
        precondition()
        user = _named(get_user_model()._default_manager.all(), username) or _with_subject(username)
        if user is not None and (password or _member(user)):
            raise Conflict(f"There is already a user named {user.get_username()!r}.")
        if earlier := invitations.named(username):
            raise Conflict(f"{earlier.name!r} has already been given a role, and has not yet signed in.")
        if email.strip() and not password:
            raise Invalid("An e-mail address is set here only for an account that has a password here.")
        grant, managed = grants.checked(role, functions, sees_data), user is None
        if user is None and new_user is None:
            return _record(who, "invite_user", _invite(username, grant | {"groups": groups}), reason)
        if new_user is not None:
            user = _saved(new_user)
        Member.objects.create(user=user, managed=managed, **grant)
        _set_groups(user, [*groups, *user_access.django_groups(user)])
        return _record(who, "create_user", user, reason)


def update(who: Principal, username: str, *, reason: str = "", revision: str | None = None, **changes: Any) -> Account:
    """`changes` are any of role, functions, sees_data, groups, password, email and active.

    Raises grants.Changed if `revision` is given and is no longer the account's.
    """
    who.require_unlimited_admin()
    if "password" in changes and not isinstance(unsaved := _existing(username, revision), Invitation):
        set_password(unsaved, changes["password"])
        changes["password_hash"] = unsaved.password
    with access_changes.by_admin(who):
        user = _existing(username, revision)
        _change_account(user, describe(user), changes)
        if "role" in changes and not changes["role"]:
            if not uses_provider(user):
                raise Invalid("Only someone who uses single sign-on can be left without a role of their own.")
            Member.objects.filter(user=user).update(role="", functions=None, sees_data=True)
        elif isinstance(user, Invitation):
            invitations.save(user, changes)
        else:
            _change_grant(user, changes)
        if "groups" in changes and not isinstance(user, Invitation):
            _set_groups(user, changes["groups"])
        return _record(who, "update_user", user, reason, password_set="password" in changes)


def remove(who: Principal, username: str, reason: str = "", revision: str | None = None) -> None:
    """Take a user's role away. An account that was made here goes with it; the host project's stays."""
    with access_changes.by_admin(who):
        user = _existing(username, revision)
        if getattr(user, "is_superuser", False):
            raise Conflict("A superuser always has a role here. Give them a lesser one instead.")
        account = _record(who, "remove_user", user, reason)
        (user if account.managed or account.invited else user.durable_member).delete()


def _member(user: Any) -> Member | None:
    return getattr(user, "durable_member", None)


def _has_powers(user: Any) -> bool:
    if getattr(user, "is_staff", False) or getattr(user, "is_superuser", False):
        return True
    return hasattr(user, "user_permissions") and (
        user.user_permissions.exists() or user.groups.filter(permissions__isnull=False).exists()
    )


def _username(text: str, *, may_be_subject: bool) -> str:
    if may_be_subject and sign_ins.provider() and text.strip().startswith(invitations.SUBJECT):
        return grants.label(text, "A subject", 263)
    username = get_user_model().normalize_username(grants.label(text, "A username", 150))
    if ":" in username:
        raise Invalid("A username cannot hold a colon: the audit trail keeps that for API keys and the system.")
    return username


def _named(users: QuerySet[Any], username: str) -> Any:
    field = users.model.USERNAME_FIELD
    return users.filter(**{field: username}).first() or users.filter(**{f"{field}__iexact": username}).first()


def _with_subject(name: str) -> Any:
    if not (provider := sign_ins.provider()) or not name.startswith(invitations.SUBJECT):
        return None
    members = Member.objects.filter(issuer=provider.issuer, subject=name.removeprefix(invitations.SUBJECT))
    return next((member.user for member in members), None)


def _existing(username: str, revision: str | None = None) -> Any:
    """A user or an invitation."""
    name = username.strip()
    user = (_named(user_access.accounts(), name) or invitations.named(name)) if username.isprintable() else None
    if user is None:
        raise NotFound(f"There is no user named {username[:150]!r}.")
    account = describe(user)
    grants.check_revision(account.username, revision, account.revision)
    return user


def _invite(name: str, grant: Mapping[str, Any]) -> Invitation:
    if sign_ins.provider():
        invitations.check_is_for_provider(name)
    elif sign_ins.by_password():
        raise Invalid(f"There is no account named {name!r} yet, so it needs a password.")
    invitation = Invitation(name=name)
    invitations.save(invitation, grant)
    return invitation


def _new_user(username: str, password: str, email: str) -> Any:
    """Not yet saved."""
    model: Any = get_user_model()
    user = model(**{model.USERNAME_FIELD: username})
    set_password(user, password)
    if email.strip():
        _set_email(user, email)
    return user


def _saved(user: Any) -> Any:
    with _as_refusal():
        user.full_clean()
    user.save()
    return user


def _change_grant(user: Any, changes: Mapping[str, Any]) -> None:
    member = Member.objects.filter(user=user).first() or Member(user=user, role=Role.ADMIN)
    grants.change(member, changes)
    if not member.role and (member.functions is not None or not member.sees_data):
        raise Invalid("They have no role of their own to narrow. Change the role of their group instead.")
    member.save()


def _change_account(user: Any, account: Account, changes: Mapping[str, Any]) -> None:
    active, email = changes.get("active", account.active), changes.get("email", account.email)
    sets_credentials = "password" in changes or email != account.email
    if not sets_credentials and active == account.active:
        return
    if account.invited:
        raise Conflict(f"{account.username!r} has not yet signed in, so there is no account to change.")
    if not account.managed:
        raise Forbidden(
            f"The account {account.username!r} is staff or was not made here, so only its role can be changed here. "
            "The `changepassword` command sets its password."
        )
    if account.subject and sets_credentials:
        raise Forbidden(f"{account.username!r} uses single sign-on, so their password and address are the provider's.")
    if "password" in changes:
        user.password = changes["password_hash"]
        password_validation.password_changed(changes["password"], user)
        throttle.forget(account.username)
    if email != account.email:
        _set_email(user, email)
    if active != user.is_active:
        sign_ins.end_all(user)
    user.is_active = active
    user.save()


def _set_email(user: Any, typed: str) -> None:
    sign_ins.require_passwords()  # a host project would send a password reset to this address
    field = user.get_email_field_name()
    if field == user.USERNAME_FIELD or not hasattr(user, field):
        raise Invalid("This project's accounts have no e-mail address apart from their username.")
    if email := typed.strip():
        with _as_refusal():
            validate_email(grants.label(email, "An e-mail address", 254))
    setattr(user, field, email)


def set_password(user: Any, password: str) -> None:
    """Call it outside any transaction: hashing can take seconds, for which the database will not wait."""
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
    invitations.check_carry_no_permissions(wanted ^ set(user_access.django_groups(user)))
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in wanted])


def _record(who: Principal, action: str, user: Any, reason: str, **details: Any) -> Account:
    account = describe(user if isinstance(user, Invitation) else user_access.accounts().get(pk=user.pk))
    facts: dict[str, Any] = grants.facts(account) | {"active": account.active}
    audit.record(who, action, reason=payloads.reason(reason), user=account.username, **facts, **details)
    return account
