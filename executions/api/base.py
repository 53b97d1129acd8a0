"""What every router uses: the caller, the bases of request and reply schemas, and paging."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict

from executions.auth import api_keys
from executions.auth.principal import COMMAND_LINE, Permission, Principal
from executions.errors import Invalid
from executions.queries import paging

Item = TypeVar("Item")
AnyBody = TypeVar("AnyBody", bound="Body")


class Request(HttpRequest):
    auth: Principal


class CommandLineRequest(HttpRequest):
    """Made in this process by a command, which has the database's credentials and needs no API key."""


class LengthRequired(Invalid):
    http_status = 411


class Token(HttpBearer):
    """A route's `auth`. The role is checked before the body is read, and again by the action."""

    def __init__(self, permission: Permission | None = None, *, unlimited: bool = False) -> None:
        super().__init__()
        self.permission, self.unlimited = permission, unlimited

    def __call__(self, request: HttpRequest) -> Principal:
        who = COMMAND_LINE if isinstance(request, CommandLineRequest) else super().__call__(request)
        if who is None:
            raise api_keys.Unauthenticated("Send an API key's token in the header `Authorization: Bearer TOKEN`.")
        _check_envelope(request)
        return who

    def authenticate(self, request: HttpRequest, token: str) -> Principal:
        who = api_keys.authenticate(token)
        if self.permission:
            who.require(self.permission)
        if self.unlimited:
            who.require_unlimited_admin()
        return who


def _check_envelope(request: HttpRequest) -> None:
    # Django reads a chunked body as empty, which would start an execution without its input.
    if "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
        raise LengthRequired("Send the body with a Content-Length, not in chunks.")
    if "\x00" in request.path or any("\x00" in value for _, values in request.GET.lists() for value in values):
        raise Invalid("The URL holds a NUL byte.")


ANY_KEY = Token()
VIEW = Token(Permission.VIEW)
SEE_CALLBACKS = Token(Permission.SEE_CALLBACKS)
ANSWER = Token(Permission.ANSWER)
OPERATE = Token(Permission.OPERATE)
ADMINISTER = Token(Permission.ADMINISTER)
UNLIMITED_ADMIN = Token(Permission.ADMINISTER, unlimited=True)


class Body(BaseModel):
    # A misspelt `dry_run` must not be taken for the real thing.
    model_config = ConfigDict(extra="forbid")


class Reasoned(Body):
    reason: str | None = Field(None, description="Why, for the audit trail.")

    @property
    def why(self) -> str:
        return self.reason or ""


def optional(kind: type[AnyBody]) -> AnyBody:
    """The default of a body that may be left out."""
    return kind.model_validate({})


NO_REASON = optional(Reasoned)


class Paging(Schema):
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(paging.DEFAULT_SIZE, ge=1, le=paging.LARGEST_SIZE)

    def of(
        self,
        rows: QuerySet[Any, Any],
        order: str | tuple[str, ...],
        show: Callable[[Any], Any] = lambda row: row,
        large: tuple[str, ...] = (),
    ) -> paging.Page[Any]:
        found = paging.page(rows, order, self.cursor, self.limit, large=large)
        return paging.Page([show(row) for row in found.items], found.next)


class Page(Schema, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last.")
