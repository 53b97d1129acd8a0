"""Finding what one person's search value leads to, and telling it from what is someone else's."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

from django.db.models import QuerySet

from executions.database import clock
from executions.engine import expiry
from executions.engine.signaling import chains
from executions.engine.starting import idempotency_keys, key_expressions, search_fields
from executions.errors import Invalid
from executions.formats import payloads, search_values
from executions.models import Event, Execution, IdempotencyKey, SearchField
from executions.models.purge import SearchTrace

BATCH = 100
T = TypeVar("T")


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


@dataclass(frozen=True)
class Listed:
    id: UUID
    function: str
    name: str  # empty past its retention
    status: str
    parent: UUID | None
    values: list[str]  # all that it has in the search field, inherited ones included
    chain: UUID  # the first execution of its chain, which is most often itself


@dataclass
class Matches:
    """Each list has parents before their children."""

    free: list[Listed] = field(default_factory=list)
    held: list[Listed] = field(default_factory=list)
    others: list[Listed] = field(default_factory=list)  # they inherited the value, but have another
    more: bool = False


class Subject:
    """The person whom one value of one search field stands for."""

    def __init__(self, field_name: str, value: str) -> None:
        self.field, self.value = field_name, value
        self._wanted = search_values.comparable(value)
        # Whether each execution seen so far is about this person. None if what would tell has been deleted.
        self.is_theirs: dict[UUID, bool | None] = {}

    def rows(self) -> "QuerySet[SearchField]":
        same, _ = search_fields.spellings(self.field, self.value)
        return SearchField.objects.filter(field=self.field, value__in=same)

    def near_values(self) -> list[str]:
        """Stored values that differ from the one asked for only in case, or in the quotes around it."""
        same, alike = search_fields.spellings(self.field, self.value)
        if (unquoted := self.value.strip("'\"")) != self.value:
            alike += [text for texts in search_fields.spellings(self.field, unquoted) for text in texts]
        return sorted(set(alike) - set(same))

    def near_matches(self, most: int) -> list[Listed]:
        """Up to `most` executions for each near value, so that a common one hides no rare one."""
        rows = SearchField.objects.filter(field=self.field).order_by("execution_id")
        ids = {
            i for text in self.near_values() for i in rows.filter(value=text).values_list("execution", flat=True)[:most]
        }
        return self.listed(ids - self.is_theirs.keys())

    def matches(self, most: int) -> Matches:
        """Those past retention are still on disk, so they count. `most` limits those that can be erased."""
        found = Matches()
        ids = list(dict.fromkeys(self.rows().order_by("execution_id").values_list("execution_id", flat=True)))
        for batch in batches(ids):
            held = expiry.holds(batch)
            for row in self.listed(batch):
                if row.id not in self.is_theirs:
                    self.is_theirs[row.id] = self._decide(row)
                if not self.is_theirs[row.id]:
                    found.others.append(row)
                elif row.id in held:
                    found.held.append(row)
                elif len(found.free) < most:
                    found.free.append(row)
                else:
                    found.more = True
                    return found
        return found

    def _decide(self, row: Listed) -> bool | None:
        """A child inherits all of its parent's values. Its own input says whose it is, or else its parent does."""
        stored = set(map(search_values.comparable, row.values))
        if row.parent is None or stored == {self._wanted}:
            return True
        text = Event.objects.filter(execution_id=row.id, number=1).values_list("payload", flat=True).first()
        own = stored & set(
            map(search_values.comparable, search_fields.values_in(payloads.parse(text or "{}"), self.field))
        )
        return self._wanted in own if own else self.is_theirs.get(row.parent)

    def listed(self, ids: Collection[UUID]) -> list[Listed]:
        found, now = list[Listed](), clock.now()
        for batch in batches(sorted(ids)):
            values = defaultdict(list)
            stored = SearchField.objects.filter(execution_id__in=batch).values_list("execution_id", "field", "value")
            for execution_id, field_name, value in stored:
                if field_name == self.field:
                    values[execution_id].append(value)
            for row in Execution.objects.filter(id__in=batch).order_by("id"):
                name = "" if row.purge_at and row.purge_at <= now else row.name
                own = sorted(values[row.id])
                found.append(Listed(row.id, row.function, name, row.status, row.parent_id, own, chains.id_of(row)))
        return found

    def removed_earlier(self) -> list[UUID]:
        """This person's executions that have been deleted or purged, and left idempotency keys or audit reasons."""
        theirs = self._traces().filter(digest=search_values.digest(self.field, self._wanted))
        return sorted(set(theirs.values_list("execution_id", flat=True)))

    def doubtful_keys(self) -> set[int]:
        """Idempotency keys that may hold this person's data, although no execution that is surely theirs took them."""
        keys = keys_with_data().values_list("id", flat=True)
        alike = keys.filter(execution_id__in=self._traces().values("execution_id"))
        unknown = keys.filter(execution_id__in=SearchTrace.objects.filter(folded_digest="").values("execution_id"))
        texts, wanted = unknown.values_list("id", "key", "result").iterator(BATCH), self.value.casefold()
        mentioning = [key_id for key_id, key, result in texts if wanted in f"{key}\0{result or ''}".casefold()]
        spellings = {self.value, self._wanted, *search_fields.spellings(self.field, self.value)[0]}
        named = keys.filter(digest__in=[digest for text in spellings for digest in key_digests(text)])
        return {*alike, *mentioning, *named}

    def _traces(self) -> "QuerySet[SearchTrace]":
        return SearchTrace.objects.filter(
            folded_digest=search_values.digest(self.field, search_values.folded(self.value))
        )


def keys_with_data() -> "QuerySet[IdempotencyKey]":
    """A durable function's idempotency key stores no result, and loses its text with its execution."""
    return IdempotencyKey.objects.filter(erased=False).exclude(kind=idempotency_keys.FUNCTION)


def key_digests(typed: str) -> list[str]:
    """Of an idempotency key that is this text and, if it reads as JSON, of one that is that value."""
    values = [typed]
    with suppress(Invalid):
        values.append(payloads.parse(typed))
    return [key_expressions.digest(payloads.dump(value, canonical=True)) for value in values]
