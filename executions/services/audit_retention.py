"""Choosing how long audit entries are kept."""

from dataclasses import dataclass

from executions.auth import audit
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.errors import Invalid
from executions.formats import payloads
from executions.retention import audit_entries

MOST_DAYS = 36_500


@dataclass(frozen=True)
class Change:
    days: int | None  # None to keep them for ever
    days_before: int | None
    expiring: int  # entries that go at once
    kept_by_hold: int
    dry_run: bool


def days(who: Principal) -> int | None:
    who.require(Permission.ADMINISTER)
    return audit_entries.kept_days()


def change(who: Principal, days: int | None, reason: str = "", *, dry_run: bool = False) -> Change:
    """The trail covers every function, so it takes an admin of them all."""
    who.require_unlimited_admin()
    if days is not None and not 1 <= days <= MOST_DAYS:
        raise Invalid(f"Audit entries can be kept for 1 to {MOST_DAYS:,} days, or for ever.")
    reason, before = payloads.reason(reason), audit_entries.kept_days()
    expiring, held = (0, 0) if days is None else audit_entries.count_expiring(days)
    if not dry_run and days != before:
        with sql.atomic():
            audit_entries.keep_for(days)
            details = {"days": days or "for ever", "days_before": before or "for ever", "expiring": expiring}
            audit.record(who, audit_entries.CHANGE, None, reason=reason, **details)
    return Change(days, before, expiring, held, dry_run)
