"""Reading, releasing and erasing idempotency keys."""

from django.db.models import Q, QuerySet

from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.database import clock, sql
from executions.engine.starting import idempotency_keys, search_traces
from executions.errors import Conflict, NotFound
from executions.formats import payloads
from executions.models import Execution, IdempotencyKey
from executions.queries import paging
from executions.queries.idempotency_keys import Filters, Shown, show
from executions.retention import erase


def _visible(who: Principal) -> "QuerySet[IdempotencyKey]":
    """Someone limited to some functions sees those functions' keys, and the keys taken in their executions."""
    who.require(Permission.VIEW)
    rows = IdempotencyKey.objects.in_force(clock.now()).defer("result")
    if who.functions is None:
        return rows
    theirs = Q(kind=idempotency_keys.FUNCTION, scope__in=who.functions)
    return rows.filter(theirs | Q(execution_id__in=lookup.executions(who).values("id")))


def search(who: Principal, filters: Filters, cursor: str | None, limit: int) -> paging.Page[Shown]:
    """Newest first."""
    rows = filters.apply(_visible(who), sees_data=who.sees_data)
    found = paging.page(rows, "-id", cursor, limit)
    return paging.Page(show(found.items, lookup.executions(who), sees_data=who.sees_data), found.next, found.previous)


def get(who: Principal, key_id: int | str) -> Shown:
    return show([_find(who, key_id)], lookup.executions(who), sees_data=who.sees_data)[0]


def _find(who: Principal, key_id: int | str) -> IdempotencyKey:
    rows, number = _visible(who), str(key_id).strip()
    if number.isdecimal() and len(number) < 19 and (row := rows.filter(id=int(number)).first()):
        return row
    raise NotFound(f"There is no idempotency key {number[:40]}. It may have expired or been released.")


def release(who: Principal, key_id: int | str, reason: str = "") -> None:
    """The next event with this key is no longer a duplicate, even if the first is still at work."""
    who.require(Permission.ADMINISTER)
    row, reason = _find(who, key_id), payloads.reason(reason)
    with sql.atomic():
        if idempotency_keys.release(row.id):
            _record(who, "release_key", row, reason)
            search_traces.drop_unneeded([row.execution_id])


def erase_result(who: Principal, key_id: int | str, reason: str = "") -> Shown:
    """Duplicates are still ended, but the key's text and stored result are gone."""
    who.require(Permission.ADMINISTER)
    row, reason = _find(who, key_id), payloads.reason(reason)
    if row.kind == idempotency_keys.FUNCTION:
        raise Conflict("A durable function's key stores no result. Delete or erase its execution instead.")
    with sql.atomic():
        idempotency_keys.erase(IdempotencyKey.objects.filter(id=row.id))
        _record(who, "erase_key", row, reason)
    erase.empty_write_ahead_log()
    return get(who, key_id)


def _record(who: Principal, action: str, row: IdempotencyKey, reason: str) -> None:
    taken_in = Execution.objects.filter(id__in=[row.execution_id]).values_list("function", flat=True)
    function = row.scope if row.kind == idempotency_keys.FUNCTION else taken_in.first() or ""
    entry = audit.entry(who, action, function=function, reason=reason, key_id=row.id, scope=row.scope)
    entry.execution_id = row.execution_id
    entry.save()
