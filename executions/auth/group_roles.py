"""Giving a role to everyone in a group: a group at the sign-on provider, or a Django group."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import QuerySet

from executions.auth import access_changes, audit, choices, grants
from executions.auth.principal import Principal
from executions.auth.user_access import DJANGO, PROVIDER
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models import Role
from executions.models.member import GroupRole

NAME_CHARS = 255


def listed(who: Principal) -> QuerySet[GroupRole]:
    who.require_unlimited_admin()
    return GroupRole.objects.order_by("name", "source")


def get(who: Principal, id: str, shown: str | None = None) -> GroupRole:
    """Raises grants.Changed if `shown` is given and is no longer its revision."""
    rows = listed(who)
    found = rows.filter(id=int(id)).first() if id.isdecimal() and len(id) < 19 else None
    if found is None:
        raise NotFound("There is no such group role. Someone may have removed it.")
    grants.check_revision(found.name, shown, revision(found))
    return found


def revision(row: GroupRole) -> str:
    return grants.revision(row.id, grants.facts(row))


def create(
    who: Principal,
    source: str,
    name: str,
    role: str,
    functions: Iterable[str] | None = None,
    sees_data: bool = True,
    groups: Iterable[str] = (),
    reason: str = "",
) -> GroupRole:
    """The group need not exist yet."""
    with access_changes.by_admin(who):
        source, name = source.strip().lower(), grants.label(name, "A group's name", NAME_CHARS)
        if source not in (PROVIDER, DJANGO):
            raise Invalid(f"The source must be provider or django, not {source[:40]!r}.")
        known = choices.provider_groups() if source == PROVIDER else choices.django_groups()
        grants.check_spelling("group", [name], known)
        if GroupRole.objects.filter(source=source, name=name).exists():
            raise Conflict(f"The group {name!r} already has a role. Edit that one instead.")
        row = GroupRole(source=source, name=name)
        _save(row, {"role": role, "functions": functions, "sees_data": sees_data, "groups": groups})
        _record(who, "create_group_role", row, reason)
        return row


def update(who: Principal, id: str, *, reason: str = "", revision: str | None = None, **changes: Any) -> GroupRole:
    """It holds at once, for those who are signed in too."""
    with access_changes.by_admin(who):
        row = get(who, id, revision)
        _save(row, changes)
        _record(who, "update_group_role", row, reason)
        return row


def remove(who: Principal, id: str, reason: str = "", revision: str | None = None) -> None:
    with access_changes.by_admin(who):
        row = get(who, id, revision)
        _record(who, "remove_group_role", row, reason)
        row.delete()


def _save(row: GroupRole, changes: Mapping[str, Any]) -> None:
    grants.change(row, changes)
    if "groups" in changes:
        row.groups = grants.groups(changes["groups"])
    # Otherwise another group's role could answer for approval groups that came with no right to answer.
    if row.groups and row.role == Role.VIEWER:
        raise Invalid("A viewer cannot answer approvals. Choose another role, or no approval groups.")
    row.save()


def _record(who: Principal, action: str, row: GroupRole, reason: str) -> None:
    audit.record(who, action, reason=payloads.reason(reason), group=row.name, source=row.source, **grants.facts(row))
