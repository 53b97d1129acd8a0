"""Keyset paging. A cursor holds the last row's sort key, so rows that come or go cause no skip and no repeat."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db.models import Q, QuerySet, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Length

from executions import limits
from executions.database import clock
from executions.errors import Invalid

Row = TypeVar("Row")
DEFAULT_SIZE, LARGEST_SIZE = 100, 1000
CURSOR_SECONDS = 24 * 3600
PAGE_CHARS = 4 * limits.MB


class BadCursor(Invalid):
    pass


@dataclass(frozen=True)
class Page(Generic[Row]):
    items: list[Row]
    next: str | None
    previous: str | None = None


def page(
    rows: QuerySet[Any, Row],
    order: str | tuple[str, ...],
    cursor: str | None = None,
    limit: int = DEFAULT_SIZE,
    *,
    large: tuple[str, ...] = (),
) -> Page[Row]:
    """`order` is as for `order_by`: columns that are never null and that together are unique among the rows.

    `large` names the columns that may hold megabytes. A page then ends before it would pass PAGE_CHARS.
    """
    if not 1 <= limit <= LARGEST_SIZE:
        raise Invalid(f"The limit must be from 1 to {LARGEST_SIZE:,}.")
    order = (order,) if isinstance(order, str) else order
    purpose = f"{rows.model._meta.label}:{','.join(order)}"
    # A list is the sort key that the page comes after. A previous page's cursor names the one that it ends with.
    position = read_cursor(cursor, purpose) if cursor and cursor.strip() else None
    if isinstance(position, dict):
        backwards = tuple(name[1:] if name.startswith("-") else f"-{name}" for name in order)
        earlier = rows.filter(_after(backwards, position["last"], inclusive=True)).order_by(*backwards)
        found, _ = _take(earlier, limit, large)
        if preceding := earlier.values(*(name.removeprefix("-") for name in order))[len(found) :].first():
            previous = write_cursor({"last": _sort_key(preceding, order)}, purpose)
            return Page(found[::-1], write_cursor(position["last"], purpose), previous)
        position = None

    found, more = _take((rows.filter(_after(order, position)) if position else rows).order_by(*order), limit, large)
    following = write_cursor(_sort_key(found[-1], order), purpose) if more else None
    return Page(found, following, write_cursor({"last": position}, purpose) if position else None)


def _take(rows: QuerySet[Any, Row], limit: int, large: tuple[str, ...]) -> tuple[list[Row], bool]:
    """A page's worth of rows, and whether there are more."""
    if large:
        sizes = list(rows.values_list(size_of(*large), flat=True)[: limit + 1])
        found = list(rows[: rows_that_fit(sizes, limit)])
        return found, bool(found) and len(found) < len(sizes)
    found = list(rows[: limit + 1])
    return found[:limit], len(found) > limit


def size_of(*columns: str) -> Combinable:
    """The characters that a row holds in these columns."""
    return sum((Coalesce(Length(column), 0) for column in columns), Value(0))


def rows_that_fit(sizes: Iterable[int], most: int) -> int:
    """How many rows of these sizes make one page. The first is always taken, whatever its size.

    Sizes are read before the rows, so that nothing is loaded only to be left out.
    """
    fitting = sum(total <= PAGE_CHARS for total in accumulate(islice(sizes, most)))
    return max(1, fitting)


def _sort_key(row: Any, order: tuple[str, ...]) -> list[int | str]:
    columns = row if isinstance(row, dict) else vars(row)
    parts = [columns[name.removeprefix("-")] for name in order]
    return [part if isinstance(part, int) else str(part) for part in parts]


def write_cursor(position: Any, purpose: str) -> str:
    return signing.Signer(salt=purpose, sep=".").sign_object([int(clock.now().timestamp()), position])


def read_cursor(cursor: str, purpose: str) -> Any:
    try:
        made_at, position = signing.Signer(salt=purpose, sep=".").unsign_object(cursor.strip())
    except (signing.BadSignature, UnicodeError):
        raise BadCursor("The cursor is garbled or belongs to another list. Start again without it.") from None
    if clock.now().timestamp() - made_at > CURSOR_SECONDS:
        raise BadCursor("The cursor is stale: it is over 24 hours old. Start again without it.")
    return position


def _after(order: tuple[str, ...], sort_key: list[Any], *, inclusive: bool = False) -> Q:
    name, beyond = order[0].removeprefix("-"), "lt" if order[0].startswith("-") else "gt"
    strictly, loosely = Q(**{f"{name}__{beyond}": sort_key[0]}), Q(**{f"{name}__{beyond}e": sort_key[0]})
    if len(order) == 1:
        return loosely if inclusive else strictly
    # The outer bound says nothing new, but lets an index start at the right place.
    return loosely & (strictly | _after(order[1:], sort_key[1:], inclusive=inclusive))
