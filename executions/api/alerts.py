"""Destinations of alerts, and their deliveries."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from executions.api import base
from executions.models.notice import Notice, NoticeStatus
from executions.services import alerts

router = Router(tags=["Alerts"])


class Destination(Schema):
    name: str
    type: Literal["webhook", "email", "approvers"]
    to: list[str] = Field(description="E-mail addresses, or a webhook's scheme and host without the rest of its URL.")
    functions: list[str] | None = Field(description="Null for all.")
    kinds: list[str]
    error_text: bool
    titles: bool
    undelivered: int


class Delivery(Schema):
    id: UUID
    kind: str
    function: str | None
    execution: UUID | None
    recipient: str | None = Field(description="Null for a webhook.")
    status: NoticeStatus
    created_at: datetime
    attempts: int
    attempted_at: datetime | None
    next_attempt_at: datetime | None
    error: str | None = Field(description="Why the last attempt failed, or why it was withdrawn.")


class TestRequest(base.Reasoned):
    to: str | None = Field(None, description="An e-mail address. Only `approvers` takes one, and needs it.")


class QueuedTest(Schema):
    deliveries: list[Delivery]


def _shown(notice: Notice) -> dict[str, Any]:
    return {name: getattr(notice, name) for name in ("id", "kind", "status", "created_at", "attempts")} | {
        "function": notice.function or None,
        "execution": notice.execution_id,
        "recipient": notice.recipient or None,
        "attempted_at": notice.attempted_at,
        "next_attempt_at": notice.next_attempt_at and max(notice.next_attempt_at, notice.created_at),
        "error": notice.last_error or None,
    }


@router.get("/destinations", auth=base.UNLIMITED_ADMIN, response=base.Page[Destination])
def list_destinations(request: base.Request) -> Any:
    """Where alerts go, all on one page. Only the configuration can change that."""
    return {"items": [vars(summary) for summary in alerts.listed(request.auth)], "next": None}


@router.get("/destinations/{name}/deliveries", auth=base.UNLIMITED_ADMIN, response=base.Page[Delivery])
def list_deliveries(request: base.Request, name: str, paging: Query[base.Paging]) -> Any:
    """What waits to be sent and what was sent lately, newest first."""
    return paging.of(alerts.deliveries(request.auth, name), alerts.NEWEST_FIRST, _shown)


@router.post("/destinations/{name}/test", auth=base.UNLIMITED_ADMIN, response={202: QueuedTest})
def send_test(request: base.Request, name: str, body: TestRequest = base.optional(TestRequest)) -> Any:
    """Queue a test, which a scheduler tries once. The destination's deliveries show how it went."""
    queued = alerts.send_test(request.auth, name, body.to or "", body.why)
    return Status(202, {"deliveries": [_shown(notice) for notice in queued]})
