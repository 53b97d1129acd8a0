"""How people sign in, and the roles of groups."""

from typing import Any

from django.urls import reverse
from ninja import Field, Query, Router, Schema, Status

from executions.api import accounts, base
from executions.auth import group_roles, oidc, sign_ins
from executions.models.member import GroupRole as Row
from executions.notifications import links

router = Router(tags=["Access"], auth=base.UNLIMITED_ADMIN)
_SOURCE = "`provider` for a group in the sign-on provider's claim, or `django` for a Django group."


class Provider(Schema):
    issuer: str
    client_id: str
    redirect_uri: str = Field(description="The address to register with the provider.")
    groups_claim: str
    admin_group: str | None
    session_hours: int
    problem: str | None = Field(description="Why the provider could not be read just now; null if it could.")


class SignOn(Schema):
    passwords: bool = Field(description="Whether people may sign in with a password.")
    provider: Provider | None


class GroupRole(accounts.Grant):
    id: int
    source: Row.Source = Field(description=_SOURCE)
    name: str


class NewGroupRole(accounts.NewGrant):
    source: str = Field(description=_SOURCE, examples=["provider"])
    name: str


@router.get("/sign-on", response=SignOn)
def get_sign_on(request: base.Request) -> Any:
    """How people sign in. It asks the provider for its description and signing keys."""
    shown = None
    if provider := sign_ins.provider():
        origin = f"{request.scheme}://{request.get_host()}"
        shown = vars(provider) | {
            "admin_group": provider.admin_group or None,
            "redirect_uri": links.absolute(reverse("durable:sign_on_finish"), origin),
            "problem": oidc.problem(provider),
        }
    return {"passwords": sign_ins.by_password(), "provider": shown}


@router.get("/group-roles", response=base.Page[GroupRole])
def list_group_roles(request: base.Request, paging: Query[base.Paging]) -> Any:
    return paging.of(group_roles.listed(request.auth), ("name", "source"))


@router.post("/group-roles", response={201: GroupRole})
def create_group_role(request: base.Request, body: NewGroupRole) -> Any:
    """Give a role to everyone in a group. 409 if the group has one."""
    return Status(201, group_roles.create(request.auth, reason=body.why, **body.model_dump(exclude={"reason"})))


@router.patch("/group-roles/{id}", response=GroupRole)
def update_group_role(request: base.Request, id: str, body: accounts.GrantChange) -> Any:
    """409 if it would leave no admin."""
    return group_roles.update(request.auth, id, reason=body.why, **body.changes("functions"))


@router.delete("/group-roles/{id}", response={204: None})
def remove_group_role(request: base.Request, id: str, reason: str = "") -> None:
    """409 if it would leave no admin."""
    group_roles.remove(request.auth, id, reason)
