"""Purging, applying a changed retention, exporting and erasing."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from uuid import UUID

from django.db.models import Model

from executions import limits
from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.engine.starting.search_fields import search_text
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models import AuditEntry, Event, Execution, FunctionVersion, Operation, SearchField
from executions.models.purge import Purge
from executions.presenters import visibility
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import retention
from executions.retention import change as retention_change
from executions.retention import erase as erasing
from executions.retention import erase_reasons, erase_schedules, purge
from executions.retention import export as exporting
from executions.retention.erase_matches import Subject
from executions.services import actions

ADMINISTER = Permission.ADMINISTER
HISTORY_DAYS, MOST_HISTORY_DAYS = 30, 366


def stored(who: Principal) -> list[retention.Stored]:
    who.require(Permission.VIEW)
    return retention.stored(who.functions)


def preview_purge(who: Principal) -> retention.PurgePreview:
    who.require(ADMINISTER)
    return retention.purge_preview(who.functions)


def purge_history(who: Principal, days: int = HISTORY_DAYS) -> list[retention.Purged]:
    who.require(Permission.VIEW)
    if not 1 <= days <= MOST_HISTORY_DAYS:
        raise Invalid(f"The purge history can be read for 1 to {MOST_HISTORY_DAYS} days.")
    return retention.history(who.functions, days)


def check_purge(who: Principal, shown: purge.Counted) -> None:
    """Refuse a purge that would delete more than its preview showed, or that has nothing left to do."""
    who.require(ADMINISTER)
    left = purge.count(shown.at, who.functions)
    if left.executions > shown.executions or left.keys > shown.keys:
        raise Conflict("Nothing was purged: more is past retention than the preview showed. This is the new preview.")
    if not left.executions and not left.keys:
        raise Conflict("What the preview showed has been purged meanwhile. The purge history counts it.")


def request_purge(who: Principal, reason: str = "", shown: purge.Counted | None = None) -> Purge:
    who.require(ADMINISTER)
    reason = payloads.reason(reason)
    with sql.atomic():
        requested = purge.request(who.name, who.functions, shown)
        audit.record(who, "purge", reason=reason, executions=requested.executions, keys=requested.keys)
    return requested


def purge_for(
    who: Principal, seconds: float, reason: str = "", shown: purge.Counted | None = None
) -> retention.PurgeProgress:
    """Request a purge and work on it for about this long. The scheduler does what is left."""
    requested, until = request_purge(who, reason, shown), time.monotonic() + seconds
    for _ in purge.carry_out(requested):
        if time.monotonic() > until:
            break
    return retention.progress(requested)


def purge_progress(who: Principal, purge_id: int | str) -> retention.PurgeProgress:
    who.require(ADMINISTER)
    number = str(purge_id).strip()
    for found in Purge.objects.filter(id=int(number) if number.isdecimal() and len(number) < 19 else 0):
        if _covers(who, found):
            return retention.progress(found)
    raise NotFound(f"There is no purge {number[:40]}.")


def latest_purge(who: Principal) -> retention.PurgeProgress | None:
    who.require(ADMINISTER)
    theirs = Purge.objects.all() if who.functions is None else Purge.objects.filter(requested_by=who.name)
    latest = theirs.order_by("id").last()
    return retention.progress(latest) if latest and _covers(who, latest) else None


def _covers(who: Principal, requested: Purge) -> bool:
    if who.functions is None:
        return True
    return requested.functions is not None and who.functions.issuperset(requested.functions)


def preview_change(who: Principal, function: str) -> retention.ChangePreview:
    who.require(ADMINISTER, function)
    return retention.change_preview(function)


def apply_change(
    who: Principal, function: str, days: int | None = None, reason: str = "", expiring: int | None = None
) -> retention.ChangePreview:
    """Give existing executions the function's present retention. `days` and `expiring` are what the preview said."""
    preview, reason = preview_change(who, function), payloads.reason(reason)
    if days not in (None, preview.retention_days):
        raise Conflict(f"The retention of {function} is now {preview.retention_days} days, not {days}.")
    # A busy function has more pass the new retention every second, so an exact count could never be confirmed.
    if expiring is not None and preview.expiring > expiring + expiring // 100:
        raise Conflict(f"Nothing was changed: {preview.expiring:,} would now go at once, not {expiring:,}.")
    # Audited first: it commits in batches, and an interrupted run has had its effect too.
    details = {"retention_days": preview.retention_days, "executions": preview.executions}
    audit.record(who, "apply_retention", None, function=function, reason=reason, **details)
    return replace(preview, executions=retention_change.apply(function, preview.retention_days))


def export(who: Principal, execution_id: actions.Id) -> tuple[str, Iterator[str]]:
    """A file name and the file's chunks."""
    execution = lookup.execution(who, execution_id)
    who.require_data()
    audit.record(who, "export", execution)
    return exporting.file_name(execution), exporting.stream(
        execution, partial(_conceal, who, HiddenInvokes(who, execution))
    )


def _conceal(who: Principal, hidden: HiddenInvokes, row: Model) -> None:
    """An execution's records name the functions that it invoked, and the execution that invoked it."""
    if who.functions is None:
        return
    if isinstance(row, Operation):
        visibility.conceal_invokes(who, [row])
        row.error = hidden.concealed(row.error)
    elif isinstance(row, Event):
        row.details = row.details and visibility.event_details(who, row)
        row.error = hidden.concealed(row.error)
    elif isinstance(row, Execution) and not lookup.executions(who).filter(id__in=[row.parent_id]).exists():
        row.parent_id = None


def search_fields(who: Principal) -> list[str]:
    """Those that functions declare."""
    who.require_unlimited_admin()
    return sorted({name for names in FunctionVersion.objects.values_list("search", flat=True) for name in names})


def erase(who: Principal, search: str, reason: str = "", *, dry_run: bool, preview: str = "") -> erasing.Receipt:
    """`search` is `field=value`. Only an admin of every function may, or the receipt could leave executions out.

    Given a dry run's `preview`, it refuses unless it would still erase what that listed.
    """
    who.require_unlimited_admin()
    reason = payloads.reason(reason)
    field, value = _field_and_value(who, search)
    if dry_run:
        return erasing.Erasure(field, value, dry_run=True).preview()
    if preview and preview != erasing.Erasure(field, value, dry_run=True).preview().preview:
        raise Conflict("Nothing was erased: the executions with this value have changed since the preview.")
    _refuse_if_mistyped(Subject(field, value))
    # The audit trail outlives the data, so it must not name the value, even in the admin's own words.
    reason = erase_reasons.without(value, reason)

    def record(functions: dict[UUID, str]) -> None:
        entries = []
        for execution_id, function in functions.items():
            entries.append(audit.entry(who, erase_reasons.ERASE, function=function, reason=reason, field=field))
            entries[-1].execution_id = execution_id
        AuditEntry.objects.bulk_create(entries)

    receipt = erasing.Erasure(field, value, dry_run=False).carry_out(record)
    counts = {
        name: len(getattr(receipt, name)) for name in ("erased", "kept_by_hold", "kept_for_others", "kept_copies")
    }
    counts |= {"erased_schedules": len(receipt.erased_schedules)} if receipt.erased_schedules else {}
    audit.record(who, "erase_request", None, reason=reason, field=field, **counts)
    return receipt


def _refuse_if_mistyped(subject: Subject) -> None:
    known = subject.rows().exists() or any(erase_schedules.find(subject.field, subject.value))
    if not known and not subject.removed_earlier() and (near := subject.near_values()):
        raise Invalid(f"Nothing has exactly that value, but some executions have {subject.field}={near[0]}")


def _field_and_value(who: Principal, search: str) -> tuple[str, str]:
    """A mistyped request must not get a receipt that says there was nothing to erase."""
    text, declared = payloads.reason(search.replace("\ufeff", ""), "The search"), search_fields(who)
    # A JMESPath may itself hold an equals sign.
    known = [name for name in declared if text.removeprefix(name).lstrip()[:1] == "=" and text.startswith(name)]
    field = max(known, key=len, default=text.partition("=")[0].strip())
    value = search_text(text.removeprefix(field).lstrip().removeprefix("="))
    if "=" not in text or not field or not value:
        raise Invalid("Give a search field and its value, as in customer.id=42.")
    if len(value) >= limits.SEARCH_VALUE_CHARS:
        raise Invalid(f"Values of {limits.SEARCH_VALUE_CHARS} characters or more are stored cut, so others may match.")
    if (
        not known
        and not SearchField.objects.filter(field=field).exists()
        and not Subject(field, value).removed_earlier()
    ):
        raise Invalid(f"No function has the search field {field[:80]!r}. There are: {', '.join(declared) or 'none'}.")
    return field, value
