"""Retention, purge, export and erase."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from ninja import Field, Router, Schema
from pydantic import StrictBool, StrictInt

from executions.api import base
from executions.queries.retention import ChangePreview, Expired, PurgeProgress, Stored
from executions.retention import erase
from executions.retention.erase_schedules import ListedSchedule
from executions.services import retention

router = Router(tags=["Retention"])
_PURGE_SECONDS = 10


class Previewable(base.Reasoned):
    dry_run: StrictBool = Field(False, description="Only say what would happen.")


class PurgeReply(Schema):
    dry_run: bool
    executions: int
    keys: int
    bytes: int = Field(description="Of payloads, errors and logs.")
    functions: list[Expired]
    progress: PurgeProgress | None = Field(description="Null for a dry run.")


class Purged(Schema):
    day: str = Field(description="In UTC.", examples=["2026-03-31"])
    function: str = Field(description="Empty for idempotency keys that belong to no durable function.")
    executions: int
    keys: int

    @staticmethod
    def resolve_day(row: Any) -> str:
        return str(row.day)


class RetentionChange(Previewable):
    retention_days: StrictInt | None = Field(None, description="The preview's; 409 if it has changed since.")
    expiring: StrictInt | None = Field(None, description="The preview's; 409 if over 1% more would now go at once.")


class EraseRequest(Previewable):
    search: str = Field(description="A search field and its value.", examples=["customer.id=42"])
    preview: str = Field("", description="A dry run's `preview`; 409 if other executions would now be erased.")


class ListedExecution(Schema):
    id: UUID
    function: str
    name: str
    status: str
    parent: UUID | None
    values: list[str] = Field(description="Its values of the search field, inherited ones included.")


class EraseReceipt(Schema):
    search: str
    dry_run: bool
    at: datetime
    preview: str = Field(description="From a dry run: send it back to erase only if nothing has changed.")
    erased: list[ListedExecution]
    stopped: int = Field(description="How many of them were still running.")
    rows: dict[str, int] = Field(description="What went with them, by kind.")
    removed_earlier: int = Field(description="Executions already gone, whose remaining data was erased now.")
    erased_keys: list[erase.ListedKey] = Field(description="The idempotency keys that those had left.")
    map_names: int = Field(0, description="Operations on functions' maps that had the value in their name.")
    unguarded: int = Field(description="Erased executions that a redelivered event would start again.")
    near_matches: list[ListedExecution] = Field(description="Kept: their value differs only in case.")
    kept_by_hold: list[ListedExecution]
    kept_for_others: list[ListedExecution] = Field(description="Children that have another value of the field.")
    kept_copies: list[ListedExecution] = Field(description="They invoked an erased one, or got its stored result.")
    kept_keys: list[int] = Field(description="Idempotency keys taken elsewhere, which may hold the same data.")
    kept_key_details: list[erase.ListedKey] = Field(description="The scope and text of each of `kept_keys`.")
    erased_schedules: list[ListedSchedule] = Field(description="Deleted: their input has the value.")
    kept_schedules: list[ListedSchedule] = Field(description="Their input has it too, but code declares them.")
    more: bool = Field(description=f"More than {erase.MOST_EXECUTIONS:,} matched: send the request again.")


_NO_OPTIONS, _NO_CHANGE_OPTIONS = base.optional(Previewable), base.optional(RetentionChange)


@router.get("/retention", auth=base.VIEW, response=base.Page[Stored])
def list_retention(request: base.Request) -> Any:
    """Each function's retention, counts of its executions, and when the next one expires."""
    return {"items": retention.stored(request.auth), "next": None}


@router.post("/purge", auth=base.ADMINISTER, response=PurgeReply)
def purge(request: base.Request, body: Previewable = _NO_OPTIONS) -> Any:
    """Delete what is past retention. After 10 seconds it answers, and the scheduler does the rest."""
    preview = retention.preview_purge(request.auth)
    progress = None if body.dry_run else retention.purge_for(request.auth, _PURGE_SECONDS, body.why, preview)
    return vars(preview) | {"dry_run": body.dry_run, "progress": progress}


@router.get("/purge-history", auth=base.VIEW, response=base.Page[Purged])
def list_purge_history(request: base.Request, days: int = retention.HISTORY_DAYS) -> Any:
    """What was purged, by the scheduler or by hand, for each day (in UTC) and function. The latest day comes first."""
    return {"items": retention.purge_history(request.auth, days), "next": None}


@router.get("/purges/{purge_id}", auth=base.ADMINISTER, response=PurgeProgress)
def get_purge(request: base.Request, purge_id: str) -> Any:
    """How far a purge has got."""
    return retention.purge_progress(request.auth, purge_id)


@router.post("/functions/{name}/apply-retention", auth=base.ADMINISTER, response=ChangePreview)
def apply_retention(request: base.Request, name: str, body: RetentionChange = _NO_CHANGE_OPTIONS) -> Any:
    """Give the function's existing executions its present retention."""
    if body.dry_run:
        return retention.preview_change(request.auth, name)
    return retention.apply_change(request.auth, name, body.retention_days, body.why, body.expiring)


@router.get("/executions/{execution_id}/export", auth=base.VIEW, response=dict[str, Any])
def export_execution(request: base.Request, execution_id: str) -> StreamingHttpResponse:
    """The whole execution as one JSON file."""
    name, chunks = retention.export(request.auth, execution_id)
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(chunks, content_type="application/json", headers=headers)


@router.post("/erase", auth=base.UNLIMITED_ADMIN, response=EraseReceipt)
def erase_executions(request: base.Request, body: EraseRequest) -> Any:
    """Stop and delete every execution with this value in a search field. Keep the receipt: it is not stored."""
    return retention.erase(request.auth, body.search, body.why, dry_run=body.dry_run, preview=body.preview)
