"""Who is asking, and what they may do. The same on the pages and both APIs."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, TypeVar

from django.db.models import QuerySet

from executions.errors import Forbidden
from executions.models import ApiKey, Callback, Role
from executions.models.member import Grant

Rows = TypeVar("Rows", bound=QuerySet[Any])


class Permission(Enum):
    VIEW = "see executions"
    SEE_CALLBACKS = "see waiting callbacks"
    ANSWER = "answer callbacks"
    OPERATE = "start or control executions"
    ADMINISTER = "change configuration, delete, purge or manage access"


_PERMISSIONS = {
    Role.VIEWER.value: {Permission.VIEW, Permission.SEE_CALLBACKS},
    Role.APPROVER.value: {Permission.SEE_CALLBACKS, Permission.ANSWER},
    Role.OPERATOR.value: set(Permission) - {Permission.ADMINISTER},
    Role.ADMIN.value: set(Permission),
}


@dataclass(frozen=True)
class Principal:
    name: str  # as the audit trail and approvals show it: a username, or `key:NAME`
    role: str
    functions: frozenset[str] | None = None  # None for all
    sees_data: bool = True  # payloads, errors and logs
    groups: frozenset[str] = frozenset()
    access_key_id: str | None = field(default=None, compare=False)  # tells apart API keys that share a name
    also_approver: bool = False  # a viewer whom another group makes an approver
    user_id: Any = field(default=None, compare=False)  # of a user, or of the owner of a personal API key

    def may(self, permission: Permission) -> bool:
        return permission in _PERMISSIONS[self.role] or (self.also_approver and permission is Permission.ANSWER)

    @property
    def is_unlimited_admin(self) -> bool:
        return self.may(Permission.ADMINISTER) and self.functions is None and self.sees_data

    def covers(self, function: str) -> bool:
        return self.functions is None or function in self.functions

    def require(self, permission: Permission, function: str | None = None) -> None:
        if not self.may(permission):
            raise Forbidden(f"The {self.role} role may not {permission.value}.")
        if function is not None and not self.covers(function):
            raise Forbidden(f"{self.name} has no access to the function {function!r}.")

    def require_data(self) -> None:
        if not self.sees_data:
            raise Forbidden(f"{self.name} may not see payloads, errors or logs.")

    def require_unlimited_admin(self) -> None:
        """For actions that reach every function, or through which a limited admin could lift their own limits."""
        self.require(Permission.ADMINISTER)
        if not self.is_unlimited_admin:
            raise Forbidden("This needs an admin with access to all functions and their data.")

    def scope(self, rows: Rows, column: str = "function") -> Rows:
        """The rows whose function this principal covers."""
        return rows if self.functions is None else rows.filter(**{f"{column}__in": self.functions})

    def may_answer(self, callback: Callback) -> bool:
        return self.may(Permission.ANSWER) and self.covers(callback.function) and self._is_asked(callback)

    def sees_callback(self, callback: Callback) -> bool:
        """An approver sees only what they may answer. The other roles see each callback of an execution they see."""
        return self.covers(callback.function) and (self.may(Permission.VIEW) or self._is_asked(callback))

    def scope_callbacks(self, rows: Rows) -> Rows:
        """The rows for which `sees_callback` is true."""
        rows = self.scope(rows)
        return rows if self.may(Permission.VIEW) else rows.filter(group__in=["", *self.groups])

    def reads_approval(self, callback: Callback) -> bool:
        """An approval's title and schema are often built from payloads, but nobody can answer it without them."""
        return self.sees_callback(callback) and (self.sees_data or self.may_answer(callback))

    def _is_asked(self, callback: Callback) -> bool:
        return not callback.group or callback.group in self.groups


# Whoever can run a command or import the app already has the database's credentials.
COMMAND_LINE = Principal("system:command-line", Role.ADMIN)
APPLICATION = Principal("system:application", Role.ADMIN)


def of_key(key: ApiKey) -> Principal:
    return replace(granted(f"key:{key.name}", key, key.groups), access_key_id=key.access_key_id, user_id=key.owner_id)


def granted(name: str, grant: Grant, groups: Any) -> Principal:
    functions = None if grant.functions is None else frozenset(grant.functions)
    return Principal(name, grant.role, functions, grant.sees_data, frozenset(groups))
