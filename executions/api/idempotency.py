"""Idempotency keys."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from executions.api import base
from executions.queries.idempotency_keys import Filters
from executions.services import idempotency_keys

router = Router(tags=["Idempotency keys"])


class KeyFilters(Schema):
    q: str = Field("", description="A part of a key or of a scope, or a whole key whose text is no longer kept.")
    scope: str = ""
    kind: str = Field("", description="function, decorator or powertools")
    state: str = Field("", description="in_progress, finished or erased")
    execution: str = ""


class IdempotencyKey(Schema):
    id: int
    kind: str
    scope: str = Field(description="The function that it belongs to.")
    key: str | None = Field(description="Null once only its digest is kept, or without permission to see payloads.")
    digest: str
    state: str = Field(description="in_progress, abandoned (its holder has died), finished or erased")
    problem: str = Field(description="Why its result could not be stored.")
    duplicates: int
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime | None
    execution: UUID | None = Field(description="The execution that it started or was taken in.")
    execution_name: str | None = Field(description="Null once that execution is gone.")
    execution_status: str | None
    name_in_use: str | None = Field(description="A start under this name finds that execution, even after a release.")


@router.get("/idempotency-keys", auth=base.VIEW, response=base.Page[IdempotencyKey])
def list_idempotency_keys(request: base.Request, filters: Query[KeyFilters], paging: Query[base.Paging]) -> Any:
    """Keys that have not expired, newest first."""
    return idempotency_keys.search(request.auth, Filters(**filters.dict()), paging.cursor, paging.limit)


@router.get("/idempotency-keys/{key_id}", auth=base.VIEW, response=IdempotencyKey)
def get_idempotency_key(request: base.Request, key_id: str) -> Any:
    """One key."""
    return idempotency_keys.get(request.auth, key_id)


@router.post("/idempotency-keys/{key_id}/release", auth=base.ADMINISTER, response={204: None})
def release_idempotency_key(request: base.Request, key_id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """Forget the key, so that the next event with it does the work again, unless it is sent under `name_in_use`."""
    idempotency_keys.release(request.auth, key_id, body.why)
    return Status(204, None)


@router.post("/idempotency-keys/{key_id}/erase", auth=base.ADMINISTER, response=IdempotencyKey)
def erase_idempotency_key(request: base.Request, key_id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """Delete the key's text and stored result. Its hash stays, and still ends duplicates."""
    return idempotency_keys.erase_result(request.auth, key_id, body.why)
