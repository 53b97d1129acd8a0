"""What a user may do: their own role, and those of their Django groups and of their groups at the provider."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from executions.auth import combining, grants, principal, sign_ins
from executions.auth.principal import Principal
from executions.errors import Conflict
from executions.models import Member, Role
from executions.models.member import GroupRole

_CHOSEN = "durable_access"
PROVIDER, DJANGO = GroupRole.Source.PROVIDER.value, GroupRole.Source.DJANGO.value


def of_user(user: Any, roles: list[GroupRole] | None = None) -> list[Principal]:
    """Strongest first, and empty for a user with no access. `roles` is `group_roles()`, if it is already at hand."""
    if not user.is_authenticated or not user.is_active:
        return []
    member, groups = getattr(user, "durable_member", None), django_groups(user)
    if member is None and getattr(user, "is_superuser", False):
        member = Member(role=Role.ADMIN)
    name = name_of(user)
    found = [principal.granted(name, member, groups)] if member and member.role else []
    for role in roles_for(groups, (member and member.provider_groups) or (), roles):
        found.append(principal.granted(name, role, {*groups, *role.groups}))
    return [replace(access, user_id=user.pk) for access in combining.combine(found)]


def name_of(user: Any) -> str:
    # A host project may allow a colon in usernames, with which a user could pose as `key:…` or `system:…`.
    name = str(user.get_username())
    return (f"user:{name}" if ":" in name else name)[:200]


def django_groups(user: Any) -> list[str]:
    return sorted(group.name for group in user.groups.all()) if hasattr(user, "groups") else []


def group_roles() -> list[GroupRole]:
    """With the one that DURABLE_OIDC_ADMIN_GROUP gives, which is not stored."""
    configured, roles = sign_ins.provider(), list(GroupRole.objects.order_by("name", "source"))
    if configured and configured.admin_group:
        roles.insert(0, GroupRole(source=PROVIDER, name=configured.admin_group, role=Role.ADMIN.value))
    return roles


def roles_for(
    in_django: Collection[str], at_provider: Collection[str], roles: list[GroupRole] | None = None
) -> list[GroupRole]:
    if not in_django and not at_provider:
        return []
    theirs = {DJANGO: set(in_django), PROVIDER: set(at_provider)}
    return [role for role in (group_roles() if roles is None else roles) if role.name in theirs[role.source]]


def is_unlimited_admin(user: Any, roles: list[GroupRole] | None = None) -> bool:
    """And is able to sign in."""
    is_open = sign_ins.is_open_to(getattr(user, "durable_member", None))
    return is_open and any(access.is_unlimited_admin for access in of_user(user, roles))


def any_admin() -> bool:
    """Whether anyone can sign in and manage access."""
    if (configured := sign_ins.provider()) and configured.admin_group:
        return True
    roles = [role for role in group_roles() if role.role == Role.ADMIN]
    in_django = [role.name for role in roles if role.source == DJANGO]
    likely = Q(durable_member=None) | Q(durable_member__role=Role.ADMIN)
    for role in roles:
        if role.source == PROVIDER:
            likely |= Q(durable_member__provider_groups__contains=json.dumps(role.name))
        elif hasattr(get_user_model(), "groups"):
            likely |= Q(groups__name=role.name)
    return any(is_unlimited_admin(user, roles) for user in accounts(in_django).filter(likely).iterator(200))


def accounts(or_in_groups: Iterable[str] = ()) -> QuerySet[Any]:
    """The users who have a role of their own or use single sign-on, and the members of these Django groups."""
    model: Any = get_user_model()
    fields = {field.name for field in model._meta.get_fields()}
    wanted = Q(durable_member__isnull=False) | (Q(is_superuser=True) if "is_superuser" in fields else Q())
    if "groups" in fields and (names := list(or_in_groups)):
        wanted |= Q(pk__in=model._default_manager.filter(groups__name__in=names).values("pk"))
    users = model._default_manager.filter(wanted).select_related("durable_member")
    return users.prefetch_related(*fields & {"groups"}).order_by(model.USERNAME_FIELD)


def in_use(request: HttpRequest, accesses: dict[str, Principal]) -> Principal | None:
    """The one that they chose in this browser, for as long as they have it, and otherwise their strongest."""
    return accesses.get(request.session.get(_CHOSEN, "")) or next(iter(accesses.values()), None)


def switch(request: HttpRequest, access_id: str) -> None:
    if access_id not in map(id_of, of_user(request.user)):
        raise Conflict("You no longer have that access.")
    request.session[_CHOSEN] = access_id


def id_of(access: Principal) -> str:
    functions = access.functions and sorted(access.functions)
    return grants.revision(access.role, functions, access.sees_data, sorted(access.groups))[:16]
