"""Combining the grants that one person has from several groups, so that together they allow nothing that none does.

A principal has one role for all of its functions. "Viewer of everything" and "operator of billing" do not fit in one,
so they stay two accesses, and the person switches between them.
"""

from collections.abc import Iterable
from dataclasses import replace

from executions.auth.principal import Permission, Principal
from executions.models import Role

_STRONGEST_FIRST = [Role.ADMIN.value, Role.OPERATOR.value, Role.VIEWER.value, Role.APPROVER.value]


def combine(grants: Iterable[Principal]) -> list[Principal]:
    """As few accesses as will hold these grants, strongest first."""
    joined = _join_functions(grants)
    joined = _join_functions(_with_approvals_of(joined, access) for access in joined)
    kept: list[Principal] = []
    for access in sorted(joined, key=_strength):
        if not any(includes(stronger, access) for stronger in kept):
            kept.append(access)
    return kept


def includes(wide: Principal, narrow: Principal) -> bool:
    return (
        all(wide.may(permission) for permission in Permission if narrow.may(permission))
        and _covers(wide, narrow)
        and wide.sees_data >= narrow.sees_data
        and wide.groups >= narrow.groups
    )


def _join_functions(accesses: Iterable[Principal]) -> list[Principal]:
    """Those that differ only in their functions become one."""
    alike: dict[Principal, frozenset[str] | None] = {}
    for access in accesses:
        rest = replace(access, functions=None)
        so_far = alike.get(rest, frozenset())
        alike[rest] = None if so_far is None or access.functions is None else so_far | access.functions
    return [replace(rest, functions=functions) for rest, functions in alike.items()]


def _with_approvals_of(others: list[Principal], access: Principal) -> Principal:
    """It may answer whatever another access may answer in all of its functions."""
    for other in others:
        # An approver sees only their own groups' approvals, so one more group would show them more data.
        reveals = access.sees_data and not other.sees_data and not access.may(Permission.VIEW)
        if other.may(Permission.ANSWER) and _covers(other, access) and not reveals:
            access = replace(access, groups=access.groups | other.groups, also_approver=access.role == Role.VIEWER)
    return access


def _covers(wide: Principal, narrow: Principal) -> bool:
    return wide.functions is None or (narrow.functions is not None and wide.functions >= narrow.functions)


def _strength(access: Principal) -> tuple[object, ...]:
    """An access sorts before any that it includes."""
    functions = access.functions
    reach = (functions is not None, -len(functions or ()), not access.sees_data, not access.also_approver)
    return (
        _STRONGEST_FIRST.index(access.role),
        reach,
        -len(access.groups),
        sorted(functions or ()),
        sorted(access.groups),
    )
