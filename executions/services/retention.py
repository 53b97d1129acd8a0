"""Purging, applying a changed retention, exporting and erasing."""

import time
from collections.abc import Iterator
from dataclasses import replace

from executions import limits
from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.engine import sql
from executions.engine.search_fields import search_text
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models import AuditEntry, Execution, FunctionVersion, SearchField
from executions.models.purge import Purge
from executions.queries import retention
from executions.retention import change as retention_change
from executions.retention import erase as erasing
from executions.retention import export as exporting
from executions.retention import purge
from executions.services import actions

ADMINISTER = Permission.ADMINISTER


def stored(who: Principal) -> list[retention.Stored]:
    who.require(Permission.VIEW)
    return retention.stored(who.functions)


def preview_purge(who: Principal) -> retention.PurgePreview:
    who.require(ADMINISTER)
    return retention.purge_preview(who.functions)


def request_purge(who: Principal, reason: str = "") -> Purge:
    who.require(ADMINISTER)
    reason = payloads.reason(reason)
    with sql.atomic():
        requested = purge.request(who.name, who.functions)
        audit.record(who, "purge", reason=reason, executions=requested.executions, keys=requested.keys)
    return requested


def purge_for(who: Principal, seconds: float, reason: str = "") -> retention.PurgeProgress:
    """Request a purge and work on it for about this long. The scheduler does what is left."""
    requested, until = request_purge(who, reason), time.monotonic() + seconds
    for _ in purge.carry_out(requested):
        if time.monotonic() > until:
            break
    return retention.progress(requested)


def purge_progress(who: Principal, purge_id: int | str) -> retention.PurgeProgress:
    who.require(ADMINISTER)
    number = str(purge_id).strip()
    for found in Purge.objects.filter(id=int(number) if number.isdecimal() and len(number) < 19 else 0):
        if who.functions is None or (found.functions is not None and who.functions.issuperset(found.functions)):
            return retention.progress(found)
    raise NotFound(f"There is no purge {number[:40]}.")


def latest_purge(who: Principal) -> retention.PurgeProgress | None:
    who.require(ADMINISTER)
    theirs = Purge.objects.all() if who.functions is None else Purge.objects.filter(requested_by=who.name)
    latest = theirs.order_by("id").last()
    return retention.progress(latest) if latest else None


def preview_change(who: Principal, function: str) -> retention.ChangePreview:
    who.require(ADMINISTER, function)
    return retention.change_preview(function)


def apply_change(who: Principal, function: str, days: int | None = None, reason: str = "") -> retention.ChangePreview:
    """Give existing executions the function's present retention. `days` is what the caller saw in the preview."""
    preview, reason = preview_change(who, function), payloads.reason(reason)
    if days not in (None, preview.retention_days):
        raise Conflict(f"The retention of {function} is now {preview.retention_days} days, not {days}. Preview again.")
    # Audited first: it commits in batches, and an interrupted run has had its effect too.
    details = {"retention_days": preview.retention_days, "executions": preview.executions}
    audit.record(who, "apply_retention", None, function=function, reason=reason, **details)
    return replace(preview, executions=retention_change.apply(function, preview.retention_days))


def export(who: Principal, execution_id: actions.Id) -> tuple[str, Iterator[str]]:
    """A file name and the file's chunks."""
    execution = lookup.execution(who, execution_id)
    who.require_data()
    audit.record(who, "export", execution)
    return exporting.file_name(execution), exporting.stream(execution)


def search_fields(who: Principal) -> list[str]:
    """Those that functions declare."""
    who.require_unlimited_admin()
    return sorted({name for names in FunctionVersion.objects.values_list("search", flat=True) for name in names})


def erase(who: Principal, search: str, reason: str = "", *, dry_run: bool) -> erasing.Receipt:
    """`search` is `field=value`. Only an admin of every function may, or the receipt could leave executions out."""
    who.require_unlimited_admin()
    reason = payloads.reason(reason)
    field, value = _field_and_value(who, search)
    erasure = erasing.Erasure(field, value, dry_run=dry_run)
    if dry_run:
        return erasure.preview()
    # The audit trail outlives the data, so it must not name the value, even in the admin's own words.
    reason = erasing.without(value, reason)

    def record(batch: list[Execution]) -> None:
        AuditEntry.objects.bulk_create(audit.entry(who, "erase", row, reason=reason, field=field) for row in batch)

    receipt = erasure.carry_out(record)
    counts = {name: len(getattr(receipt, name)) for name in ("erased", "kept_by_hold", "kept_copies")}
    audit.record(who, "erase_request", None, reason=reason, field=field, **counts)
    return receipt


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
    stored_values = SearchField.objects.filter(field=field).values_list("value", flat=True)
    if not known and not stored_values.exists():
        raise Invalid(f"No function has the search field {field[:80]!r}. There are: {', '.join(declared) or 'none'}.")
    if not stored_values.filter(value=value).exists():
        for alike in stored_values.filter(value__iexact=value.strip("'\""))[:1]:
            raise Invalid(f"Nothing has exactly that value, but some executions have {field}={alike}")
    return field, value
