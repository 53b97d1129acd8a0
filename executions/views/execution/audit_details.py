"""An audit entry's details in words, with operations and executions by name."""

from dataclasses import dataclass, field
from typing import Any

from django.urls import reverse

from executions.auth import audit_trail, lookup
from executions.auth.principal import Principal
from executions.formats.durations import spoken
from executions.models import AuditEntry

_OPERATIONS = {"operation": "", "operations": "", "from_operation": "from", "recorded_by_hand": "recorded by hand"}
_MOST_LINKS = 10


@dataclass(frozen=True)
class Detail:
    text: str
    links: list[tuple[str, str]] = field(default_factory=list)  # name, address


def of_entries(who: Principal, entries: list[AuditEntry]) -> list[list[Detail]]:
    names = audit_trail.operation_names(entries)
    reached_through = {(entry.details or {}).get("through") for entry in entries} - {None}
    callers = {str(row.id): row for row in lookup.executions(who).filter(id__in=reached_through)}

    def detail(entry: AuditEntry, name: str, value: Any) -> Detail:
        if name in _OPERATIONS:
            ids, page = value if isinstance(value, list) else [value], _page(entry.execution_id)
            links = [(names.get((entry.execution_id, id), "an operation"), f"{page}?op={id}") for id in ids]
            more = f" {len(links):,} operations, among them" if len(links) > _MOST_LINKS else ""
            return Detail(_OPERATIONS[name] + more, links[:_MOST_LINKS])
        if name == "through" and (caller := callers.get(value)):
            return Detail("through", [(f"{caller.function} / {caller.name}", _page(caller.id))])
        if name == "through":
            return Detail("through an execution that invoked it")
        if name == "schedule":
            return Detail("by", [("its schedule", reverse("durable:schedule", args=[value]))])
        if name == "seconds":
            return Detail(f"by {spoken(value)}")
        return Detail(name.replace("_", " ") + ("" if value is True else f" {value}"))

    return [[detail(entry, name, value) for name, value in (entry.details or {}).items()] for entry in entries]


def _page(execution_id: object) -> str:
    return reverse("durable:execution", args=[execution_id])
