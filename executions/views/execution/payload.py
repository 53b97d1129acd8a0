"""A payload on a page: a tree that folds, with exact numbers, and never larger than a browser can take."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Left
from django.utils.html import format_html, format_html_join

from executions.formats import payloads, values
from executions.models import Event
from executions.models.fields import ExactTextField

PARSED_CHARS = 300_000
_VALUES, _VALUES_PER_LIST, _TEXT_CHARS = 600, 100, 2000
_OPEN_LEVELS, _OPEN_LENGTH = 3, 12


@dataclass(frozen=True)
class Shown:
    html: str
    text: str  # to copy; empty if the payload is too large for that
    url: str = ""  # to download


def of_value(value: Any, url: str = "", *, open_levels: int = _OPEN_LEVELS) -> Shown:
    text = payloads.dump(value)
    return Shown(_Tree(open_levels).top(value), text if len(text) <= PARSED_CHARS else "", url)


def beginnings(events: QuerySet[Event], chars: int = PARSED_CHARS) -> Any:
    """The events with `beginning` in place of a payload that may be 6 MB. It has one character more if it is cut."""
    return events.defer("payload").annotate(beginning=Left("payload", chars + 1, output_field=ExactTextField()))


def of_beginning(text: str, url: str = "", chars: int = PARSED_CHARS, *, open_levels: int = _OPEN_LEVELS) -> Shown:
    if len(text) <= chars:
        return Shown(_Tree(open_levels).top(values.of_text(text)), text, url)
    html = '<p class="muted">Too large to show whole. It begins:</p><p class="value">{}…</p>'
    return Shown(format_html(html, text[:_TEXT_CHARS]), "", url)


class _Tree:
    def __init__(self, open_levels: int) -> None:
        self.open_levels = open_levels
        self.room = _VALUES

    def top(self, value: Any) -> str:
        return self._members(value, 1) if value and isinstance(value, dict | list) else _scalar(value)

    def _members(self, value: dict[str, Any] | list[Any], level: int) -> str:
        members = value.items() if isinstance(value, dict) else enumerate(value)
        # Room is taken level by level, so that one deep member cannot crowd out those after it.
        shown = list(islice(members, max(0, min(self.room, _VALUES_PER_LIST))))
        self.room -= len(shown)
        items = [self._member(str(name)[:_TEXT_CHARS], member, level) for name, member in shown]
        if rest := len(value) - len(shown):
            items.append(format_html('<span class="muted">… and {} more; the download has all</span>', f"{rest:,}"))
        return format_html("<ul>{}</ul>", format_html_join("", "<li>{}</li>", ((item,) for item in items)))

    def _member(self, name: str, value: Any, level: int) -> str:
        if not value or not isinstance(value, dict | list):
            return format_html('<span class="key">{}</span> {}', name, _scalar(value))
        noun = "field" if isinstance(value, dict) else "item"
        return format_html(
            '<details{}><summary><span class="key">{}</span> <span class="size">{}</span></summary>{}</details>',
            " open" if level < self.open_levels and len(value) <= _OPEN_LENGTH else "",
            name,
            f"{len(value):,} {noun}{'s' * (len(value) > 1)}",
            self._members(value, level + 1) if level < 50 else "…",
        )


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        cut = f"… and {len(value) - _TEXT_CHARS:,} more characters" if len(value) > _TEXT_CHARS else ""
        return format_html('<span class="value text">{}</span>{}', value[:_TEXT_CHARS], cut)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return format_html('<span class="value {}">{}</span>', "number" if is_number else "word", payloads.dump(value))
