"""API keys and users."""

from datetime import datetime
from typing import Any, Literal

from django.contrib.auth import get_user_model
from ninja import Field, Query, Router, Schema, Status
from pydantic import AwareDatetime

from executions.api import base
from executions.auth import api_keys, user_access, users
from executions.errors import Invalid
from executions.models import ApiKey, Role

router = Router(tags=["Access"], auth=base.UNLIMITED_ADMIN)
_ROLES = f"One of {', '.join(Role.values)}."
_FUNCTIONS = "The functions that it is limited to; null for all."
_SEES_DATA = "Whether it may see payloads, errors and logs."


class Grant(Schema):
    role: Role
    functions: list[str] | None = Field(description=_FUNCTIONS)
    sees_data: bool = Field(description=_SEES_DATA)
    groups: list[str] = Field(description="The approval groups that it belongs to.")


class Caller(Grant):
    name: str


class Key(Caller):
    access_key_id: str
    state: Literal["active", "suspended", "expired", "revoked"]
    owner: str | None = Field(description="The user whose personal API key it is. It works while they are an admin.")
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    last_used_at: datetime | None = Field(description="To the minute.")


class KeyWithSecrets(Key):
    secret_access_key: str = Field(description="With `access_key_id`, signs Lambda API calls. Shown once.")
    token: str = Field(description="This API's bearer token. Shown once.")


class RoleThroughGroup(Grant):
    source: str
    name: str


class User(Grant):
    username: str
    role: Role | None = Field(description="Their own; null if only their groups give them access.")  # type: ignore[assignment]
    group_roles: list[RoleThroughGroup]
    email: str
    subject: str | None = Field(description="Who they are at the sign-on provider; null for any other account.")
    invited: bool = Field(description="They have not yet signed in, and have no account.")
    active: bool
    managed: bool = Field(
        description="Whether `active` and, without a subject, its password and email can be set here."
    )
    last_login: datetime | None


class NewGrant(base.Reasoned):
    role: str = Field(description=_ROLES, examples=["operator"])
    functions: list[str] | None = Field(None, description=_FUNCTIONS)
    sees_data: bool = Field(True, description=_SEES_DATA)
    groups: list[str] = []


class NewKey(NewGrant):
    name: str
    expires_at: AwareDatetime | None = None


class NewUser(NewGrant):
    username: str = Field(description="For single sign-on, an e-mail address or `subject:ID`.")
    password: str | None = Field(
        None, description="Left out, the role goes to an account of the host project, or to someone yet to sign in."
    )
    email: str = Field("", description="Where approvals are sent. Only with a password.")


class GrantChange(base.Reasoned):
    """What is left out stays as it is."""

    role: str | None = Field(None, description=_ROLES)
    functions: list[str] | None = Field(None, description=_FUNCTIONS)
    sees_data: bool | None = None
    groups: list[str] | None = None

    def changes(self, *nullable: str) -> dict[str, Any]:
        given = self.model_dump(exclude={"reason"}, exclude_unset=True)
        if nulls := [name for name, value in given.items() if value is None and name not in nullable]:
            raise Invalid(f"{nulls[0]} cannot be null. Leave it out to keep it as it is.")
        return given


class UserChange(GrantChange):
    """What is left out stays as it is. A null role leaves a user of single sign-on only their groups' roles."""

    password: str | None = None
    email: str | None = None
    active: bool | None = None


def _key(row: ApiKey) -> dict[str, Any]:
    owner = api_keys.owner(row)
    return vars(row) | {"state": api_keys.state(row), "owner": owner and owner.get_username()}


@router.get("/me", auth=base.ANY_KEY, response=Caller)
def get_caller(request: base.Request) -> Any:
    """What this API key is, and what it may do."""
    who = request.auth
    return vars(who) | {"functions": who.functions and sorted(who.functions), "groups": sorted(who.groups)}


@router.get("/keys", response=base.Page[Key])
def list_keys(request: base.Request, paging: Query[base.Paging]) -> Any:
    return paging.of(api_keys.listed(request.auth), "-id", _key)


@router.post("/keys", response={201: KeyWithSecrets})
def create_key(request: base.Request, body: NewKey) -> Any:
    made = api_keys.create(request.auth, reason=body.why, **body.model_dump(exclude={"reason"}))
    return Status(201, _key(made.key) | {"secret_access_key": made.secret_access_key, "token": made.token})


@router.post("/keys/{access_key_id}/revoke", response=Key)
def revoke_key(request: base.Request, access_key_id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    return _key(api_keys.revoke(request.auth, access_key_id, body.why))


@router.get("/users", response=base.Page[User])
def list_users(request: base.Request, paging: Query[base.Paging], invited: bool = False) -> Any:
    """With `invited`, those who have been given a role and have not yet signed in."""
    if invited:
        return paging.of(users.invited(request.auth), "name", users.describe)
    model: Any = get_user_model()
    roles = user_access.group_roles()
    return paging.of(users.listed(request.auth), model.USERNAME_FIELD, lambda user: users.describe(user, roles))


@router.post("/users", response={201: User})
def create_user(request: base.Request, body: NewUser) -> Any:
    """403 for a password, unless DURABLE_PASSWORD_SIGN_IN is on. In a host project it is off by default."""
    return Status(201, users.create(request.auth, reason=body.why, **body.model_dump(exclude={"reason"})))


@router.get("/users/{path:username}", response=User)
def get_user(request: base.Request, username: str) -> Any:
    return users.get(request.auth, username)


@router.patch("/users/{path:username}", response=User)
def update_user(request: base.Request, username: str, body: UserChange) -> Any:
    """409 if it would leave no admin."""
    return users.update(request.auth, username, reason=body.why, **body.changes("role", "functions"))


@router.delete("/users/{path:username}", response={204: None})
def remove_user(request: base.Request, username: str, reason: str = "") -> None:
    """Take the role away. An account that was made here goes with it."""
    users.remove(request.auth, username, reason)
