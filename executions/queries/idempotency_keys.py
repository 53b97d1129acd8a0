"""Searching idempotency keys, and saying what state each is in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from executions.database import clock
from executions.errors import Forbidden, Invalid
from executions.idempotency import holders
from executions.models import Execution, IdempotencyKey, encryption
from executions.queries.search import TEXT_CHARS
from executions.retention import purge
from executions.retention.erase_matches import key_digests

Kind = IdempotencyKey.Kind
_HIDDEN_PROBLEM = "you need permission to see errors to read why"
STATES = {
    "in_progress": Q(finished_at=None),
    "finished": Q(finished_at__isnull=False, erased=False),
    "erased": Q(erased=True),
}


@dataclass(frozen=True)
class Filters:
    q: str = ""  # a part of a key or of a scope, or a whole key whose text is no longer kept
    scope: str = ""
    kind: str = ""
    state: str = ""
    execution: str = ""

    def apply(self, rows: "QuerySet[IdempotencyKey]", *, sees_data: bool) -> "QuerySet[IdempotencyKey]":
        text = {name: value.replace("\ufeff", "").strip() for name, value in vars(self).items()}
        if max(map(len, text.values())) > TEXT_CHARS:
            raise Invalid(f"A filter can be at most {TEXT_CHARS:,} characters.")
        if text["scope"]:
            rows = rows.filter(scope__iexact=text["scope"])
        if text["kind"]:
            rows = rows.filter(kind=_one_of(text["kind"], Kind.values, "kind"))
        if text["state"]:
            rows = rows.filter(STATES[_one_of(text["state"], list(STATES), "state")])
        if text["execution"]:
            try:
                rows = rows.filter(execution_id=UUID(text["execution"]))
            except ValueError:
                raise Invalid(f"{text['execution'][:80]!r} is not an execution id.") from None
        if not text["q"]:
            return rows
        if not sees_data:
            raise Forbidden(
                "You need permission to see payloads to search idempotency keys, which are taken from them."
            )
        q = text["q"]
        found = Q(scope__icontains=q) | Q(digest__in=key_digests(q))
        if encryption.keys():
            return rows.filter(found)
        unreadable = Q(kind=Kind.FUNCTION, execution_id__in=purge.expired_executions(clock.now()).values("id"))
        return rows.filter((Q(key__icontains=q) & ~unreadable) | found)


def _one_of(word: str, choices: Sequence[str], name: str) -> str:
    if (spelled := word.lower().replace(" ", "_").replace("-", "_")) not in choices:
        raise Invalid(f"The filter {name} must be one of {', '.join(choices)}, not {word[:60]!r}.")
    return spelled


@dataclass(frozen=True)
class Shown:
    id: int
    kind: str
    scope: str
    key: str | None  # None once its text is gone, or for someone who may not see payloads
    digest: str
    state: str  # one of STATES, or `abandoned`: its holder has died, and the next duplicate does the work
    problem: str  # why its result could not be stored
    duplicates: int
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime | None
    execution: UUID | None
    execution_name: str | None  # None once the execution is gone
    execution_status: str | None

    @property
    def name_in_use(self) -> str | None:
        """A name that the caller chose prevents a second start too, even after the idempotency key's release."""
        chosen = self.kind == Kind.FUNCTION and self.execution_name != str(self.execution)
        return self.execution_name if chosen else None


def show(rows: Sequence[IdempotencyKey], visible: "QuerySet[Execution]", *, sees_data: bool) -> list[Shown]:
    executions = visible.only("name", "status").in_bulk([row.execution_id for row in rows if row.execution_id])
    shown = []
    for row in rows:
        execution = executions.get(row.execution_id)
        # The text of a function's key goes with its execution, whether or not the purge has run.
        readable = sees_data and (execution is not None or row.kind != Kind.FUNCTION)
        shown.append(
            Shown(
                id=row.id,
                kind=row.kind,
                scope=row.scope,
                key=row.key if readable and row.key else None,
                digest=row.digest if sees_data else "",
                state=_state(row),
                problem=row.unstored if sees_data or not row.unstored else _HIDDEN_PROBLEM,
                duplicates=row.duplicates,
                created_at=row.created_at,
                finished_at=row.finished_at,
                expires_at=row.expires_at,
                execution=row.execution_id,
                execution_name=execution.name if execution else None,
                execution_status=execution.status if execution else None,
            )
        )
    return shown


def _state(row: IdempotencyKey) -> str:
    if row.erased or row.finished_at:
        return "erased" if row.erased else "finished"
    lapsed = row.held_until is not None and row.held_until < clock.now()
    return "abandoned" if lapsed or (row.holder is not None and not holders.is_present(row.holder)) else "in_progress"
