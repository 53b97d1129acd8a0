"""Finding or making the account of someone whom the provider has signed in."""

import itertools
import logging
import re
from typing import Any

from django.contrib.auth import get_user_model

from executions.auth import access_changes, audit, first_admin, invitations, user_access
from executions.auth.claims import Identity
from executions.auth.principal import Principal
from executions.errors import Forbidden
from executions.models import Member, Role

logger = logging.getLogger(__name__)
_SIGN_ON = Principal("system:sign-on", Role.ADMIN)


class NoAccess(Forbidden):
    pass


def admit(identity: Identity, first_admin_token: str = "") -> Any:
    """Their user, with the groups that the provider gave just now. Raises NoAccess, once any loss is saved."""
    with access_changes.one_at_a_time():
        if first_admin_token:
            first_admin.check(first_admin_token)
        groups = identity.groups or []
        invitation = invitations.named(invitations.SUBJECT + identity.subject) or invitations.for_person(identity.email)
        member = Member.objects.filter(issuer=identity.issuer, subject=identity.subject).first()
        if member:
            _refresh(member, identity)
        elif first_admin_token or invitation or user_access.roles_for((), groups):
            member = _create(identity)
        if member and member.user.is_active:
            if invitation:
                invitations.accept(invitation, member)
            if first_admin_token:
                first_admin.promote(member)
    if member and not member.user.is_active:
        raise Forbidden("An admin has deactivated your account here.")
    if not member or not user_access.of_user(member.user):
        logger.warning("Refused the sign-in of subject %r: none of %r has a role.", identity.subject, groups)
        raise NoAccess()
    return member.user


def _create(identity: Identity) -> Member:
    model: Any = get_user_model()
    user = model(username=_free_username(identity), email=_email(identity))
    user.set_unusable_password()
    user.save()
    member = Member.objects.create(
        user=user, managed=True, issuer=identity.issuer, subject=identity.subject, provider_groups=identity.groups or []
    )
    _record("create_user", member, subject=identity.subject)
    return member


def _refresh(member: Member, identity: Identity) -> None:
    """The username stays, so that the audit trail goes on naming one person one way."""
    had = _groups_with_roles(member)
    member.provider_groups, member.user.email = identity.groups or [], _email(identity)
    member.save(update_fields=["provider_groups"])
    member.user.save(update_fields=["email"])
    if had != _groups_with_roles(member):
        _record("update_user", member, provider_groups_before=had)


def _email(identity: Identity) -> str:
    return identity.email if len(identity.email) <= 254 else ""


def _free_username(identity: Identity) -> str:
    """People can often choose their preferred name, so only a verified address may look like an address."""
    wanted = identity.email or (identity.preferred_username or identity.subject).partition("@")[0]
    wanted = re.sub(r"[^\w.@+-]", "-", wanted)[:140]
    wanted, users = wanted.strip(".") or "user", get_user_model()._default_manager
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in itertools.count(1))
    return next(name for name in names if not users.filter(username__iexact=name).exists())


def _groups_with_roles(member: Member) -> list[str]:
    return sorted({role.name for role in user_access.roles_for((), member.provider_groups)})


def _record(action: str, member: Member, **details: Any) -> None:
    name = member.user.get_username()
    audit.record(_SIGN_ON, action, user=name, provider_groups=_groups_with_roles(member), **details)
