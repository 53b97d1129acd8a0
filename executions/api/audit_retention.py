"""How long audit entries are kept."""

from typing import Any

from ninja import Field, Router, Schema
from pydantic import StrictInt

from executions.api import base
from executions.services import audit_retention

router = Router(tags=["Retention"])


class AuditRetention(Schema):
    days: int | None = Field(description="Null if entries are kept for ever.")


class AuditRetentionRequest(base.Reasoned):
    days: StrictInt | None = Field(description="Null keeps entries for ever.")
    dry_run: bool = False


class AuditRetentionChange(AuditRetention):
    days_before: int | None
    expiring: int = Field(description="Entries that are already older, and go at once.")
    kept_by_hold: int = Field(description="Entries that are older, but about an execution that a hold keeps.")
    dry_run: bool


@router.get("/audit/retention", auth=base.ADMINISTER, response=AuditRetention)
def get_audit_retention(request: base.Request) -> Any:
    """How long audit entries are kept."""
    return {"days": audit_retention.days(request.auth)}


@router.patch("/audit/retention", auth=base.UNLIMITED_ADMIN, response=AuditRetentionChange)
def change_audit_retention(request: base.Request, body: AuditRetentionRequest) -> Any:
    """Older entries are deleted from now on, which cannot be undone. `dry_run` only counts them."""
    return vars(audit_retention.change(request.auth, body.days, body.why, dry_run=body.dry_run))
