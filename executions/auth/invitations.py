"""Roles for people who have not yet signed in. No account is made until they do."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet

from executions.auth import access_changes, audit, grants, user_access
from executions.auth.principal import Principal
from executions.errors import Forbidden, Invalid
from executions.models import Member
from executions.models.member import Invitation

SUBJECT = "subject:"


def named(name: str) -> Invitation | None:
    """Letter case counts in a subject, and not in an address or a username."""
    exact = Invitation.objects.filter(name=name).first()
    return exact if exact or name.startswith(SUBJECT) else Invitation.objects.filter(name__iexact=name).first()


def for_person(name: str) -> Invitation | None:
    """The one for this address or username. SQL's idea of letter case would let a look-alike letter claim it."""
    found = None if name.startswith(SUBJECT) else named(name)
    return found if found and found.name.encode().lower() == name.encode().lower() else None


def check_is_for_provider(name: str) -> None:
    if name.startswith(SUBJECT) and name != SUBJECT:
        return
    try:
        validate_email(name)
    except ValidationError:
        raise Invalid(
            f"There is no account named {name!r}. For someone who will use single sign-on, give their e-mail address, "
            "or the id that they are shown when they are refused. Any other account needs a password."
        ) from None


def save(invitation: Invitation, changes: Mapping[str, Any]) -> None:
    grants.change(invitation, changes)
    if "groups" in changes:
        invitation.groups = grants.groups(changes["groups"])
        check_carry_no_permissions(invitation.groups)
    invitation.save()


def check_carry_no_permissions(groups: Any) -> None:
    if powerful := _with_permissions(groups).first():
        raise Forbidden(f"The group {powerful!r} carries Django permissions, so its members are not set here.")


def accept(invitation: Invitation, member: Member) -> None:
    """Call it inside `access_changes.one_at_a_time()`."""
    user: Any = member.user
    member.role, member.functions, member.sees_data = invitation.role, invitation.functions, invitation.sees_data
    member.save()
    if hasattr(user, "groups"):
        # A group may have been given permissions since the invitation was made.
        harmless = set(invitation.groups) - set(_with_permissions(invitation.groups))
        user.groups.add(*(Group.objects.get_or_create(name=name)[0] for name in harmless))
    name = user_access.name_of(user)
    facts = {"user": name, "invited_as": invitation.name, **grants.facts(invitation)}
    audit.record(Principal(name, invitation.role), "accept_invitation", **facts)
    invitation.delete()


def accept_in_host_project(user: Any) -> None:
    """The host project signs people in, so this is looked for at each visit of someone who has no role of their own."""
    if getattr(user, "durable_member", None) or not for_person(user.get_username()):
        return
    with access_changes.one_at_a_time():
        if invitation := for_person(user.get_username()):
            accept(invitation, Member.objects.filter(user=user).first() or Member(user=user))
        user.refresh_from_db()  # another of their tabs may have got here first


def _with_permissions(groups: Any) -> QuerySet[Group, str]:
    return Group.objects.filter(name__in=groups, permissions__isnull=False).values_list("name", flat=True)
