"""A payload on a page. A small one comes with the page; payload.js fetches the rest from `download.serve`."""

import zlib
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from executions.formats import payloads, values
from executions.models import Event, Operation
from executions.models.payload_fields import IfShort
from executions.views.execution import payload_tree

INLINE_CHARS = 20_000
OPEN_LEVELS = 3


@dataclass(frozen=True)
class Shown:
    id: str  # changes with the content, so that a refresh leaves an unchanged tree as the user has it
    url: str  # a route that answers with `download.serve`
    html: str = ""  # empty if the payload is too large to come with the page
    text: str = ""  # to copy; empty likewise


def of_value(value: Any, url: str, *, open_levels: int = OPEN_LEVELS) -> Shown:
    return of_beginning(payloads.dump(value), url, open_levels=open_levels)


def of_operation(operation: Operation, url: str) -> Shown:
    """A large result is not parsed at every refresh of the page."""
    text = operation.result or ""
    return unloaded(url, text) if len(text) > INLINE_CHARS else of_value(operation.result_value, url)


def beginnings(events: QuerySet[Event], chars: int = INLINE_CHARS) -> Any:
    """The events with `beginning` in place of a payload that may be 6 MB. It is longer than `chars` if it is cut."""
    return events.defer("payload").annotate(beginning=IfShort("payload", chars))


def of_beginning(text: str, url: str, chars: int = INLINE_CHARS, *, open_levels: int = OPEN_LEVELS) -> Shown:
    if len(text) > chars:
        return unloaded(url, text)
    return Shown(_id(url, text), url, payload_tree.top(values.of_text(text), open_levels), text)


def unloaded(url: str, text: str = "") -> Shown:
    """A tree that is fetched when it comes into view. Give `text` if the payload at this address can change."""
    return Shown(_id(url, text), url)


def _id(url: str, text: str) -> str:
    return f"payload-{zlib.crc32((url + text).encode(errors='surrogatepass')):x}"
