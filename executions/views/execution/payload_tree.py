"""A JSON value as HTML, one part at a time, so that no reply is large however large the value is.

A part's address is `at`, the position of each member on the way to it, as in `0.12.3`. Positions need no escaping,
whatever the names hold. `from` and `to` choose some members of a long list, or some characters of a long text.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any

from django.utils.html import format_html, format_html_join

from executions.errors import NotFound
from executions.formats import payloads

Positions = tuple[int, ...]
Trail = tuple[tuple[int, str | int], ...]  # the position and name of each member on the way to a value

_VALUES_PER_REPLY, _LEVELS_PER_REPLY = 300, 6
_WHOLE_LIST, _FIRST_OF_LONG_LIST = 100, 10
_OPEN_LENGTH = 12
_TEXT_CHARS, _NAME_CHARS, _CHARS_AROUND_MATCH = 2000, 300, 60
_MATCHES_PER_REPLY = 50


def top(value: Any, open_levels: int) -> str:
    if _is_branch(value):
        return format_html("<ul>{}</ul>", _Writer(open_levels).members(value, (), 0, len(value), 1))
    return _scalar(value, ())


def part(value: Any, at: Positions, start: int, end: int | None) -> str:
    """What a branch holds, or how a long text goes on."""
    for position in at:
        if not _is_branch(value) or position >= len(value):
            raise NotFound("This payload has no such part. It may have changed, so reload the page.")
        _, value = next(islice(_named(value), position, None))
    if _is_branch(value):
        return _Writer(1).members(value, at, min(start, len(value)), min(end or len(value), len(value)), 1)
    return _text(value, at, start) if isinstance(value, str) else _scalar(value, at)


def search(value: Any, text: str, start: int) -> str:
    """The names and values that hold this text in any case, each under its full name."""
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    found = list(islice(_matches(value, pattern), start, start + _MATCHES_PER_REPLY + 1))
    items = [_match(trail, member, pattern) for trail, member in found[:_MATCHES_PER_REPLY]]
    if len(found) > _MATCHES_PER_REPLY:
        button = '<button type="button" class="more" data-more-matches="{}">Show more matches</button>'
        items.append(format_html(button, start + _MATCHES_PER_REPLY))
    return _list_items(items or [format_html('<span class="size">Nothing holds “{}”.</span>', text)])


class _Writer:
    def __init__(self, open_levels: int) -> None:
        self.open_levels = open_levels
        self.room = _VALUES_PER_REPLY

    def members(self, value: Any, at: Positions, start: int, end: int, level: int) -> str:
        listed_end = end if end - start <= _WHOLE_LIST else max(start, _FIRST_OF_LONG_LIST)
        listed = enumerate(islice(_named(value), start, listed_end), start)
        # Room is taken level by level, so that one deep member cannot crowd out those after it.
        self.room -= listed_end - start
        items = [self._member(name, member, (*at, position), level) for position, (name, member) in listed]
        return _list_items(items + list(_ranges(at, listed_end, end)))

    def _member(self, name: str | int, value: Any, at: Positions, level: int) -> str:
        label = _name(str(name)[:_NAME_CHARS])
        if not _is_branch(value):
            return format_html("{} {}", label, _scalar(value, at))
        if len(value) > min(self.room, _WHOLE_LIST) or level >= _LEVELS_PER_REPLY:
            return _unloaded(_summary(label, value), _address(at))
        return format_html(
            "<details{}><summary>{}</summary><ul>{}</ul></details>",
            " open" if level < self.open_levels and len(value) <= _OPEN_LENGTH else "",
            _summary(label, value),
            self.members(value, at, 0, len(value), level + 1),
        )


def _ranges(at: Positions, start: int, end: int) -> Iterator[str]:
    """Ranges of 100, 10,000 or a million members, so that any member is a few clicks away."""
    size = _WHOLE_LIST
    while end - start > size * _WHOLE_LIST:
        size *= _WHOLE_LIST
    for first, after in pairwise([start, *range(start - start % size + size, end, size), end] if start < end else []):
        label = format_html('<span class="range">{} to {}</span>', f"{first:,}", f"{after - 1:,}")
        yield _unloaded(label, f"{_address(at)}&from={first}&to={after}")


def _matches(value: Any, pattern: re.Pattern[str], trail: Trail = ()) -> Iterator[tuple[Trail, Any]]:
    if not _is_branch(value):
        yield from [(trail, value)] if pattern.search(_plain(value)) else []
        return
    for position, (name, member) in enumerate(_named(value)):
        is_branch = _is_branch(member)
        if (isinstance(name, str) and pattern.search(name)) or (not is_branch and pattern.search(_plain(member))):
            yield (*trail, (position, name)), member
        if is_branch:
            yield from _matches(member, pattern, (*trail, (position, name)))


def _match(trail: Trail, value: Any, pattern: re.Pattern[str]) -> str:
    at = tuple(position for position, _ in trail)
    full_name = "".join(f"[{name}]" if isinstance(name, int) else f".{name[:_NAME_CHARS]}" for _, name in trail)
    label = _name(full_name.removeprefix(".")) if trail else ""
    if _is_branch(value):
        return _unloaded(_summary(label, value), _address(at))
    if not isinstance(value, str) or not (hit := pattern.search(value)):
        return format_html("{} {}", label, _scalar(value, at))
    first, last = max(0, hit.start() - _CHARS_AROUND_MATCH), hit.end() + _CHARS_AROUND_MATCH
    before, after = "…" * (first > 0) + value[first : hit.start()], value[hit.end() : last] + "…" * (last < len(value))
    return format_html('{} <span class="value text">{}<mark>{}</mark>{}</span>', label, before, hit[0], after)


def _is_branch(value: Any) -> bool:
    return isinstance(value, (dict, list)) and bool(value)


def _named(branch: Any) -> Iterator[tuple[Any, Any]]:
    return iter(branch.items()) if isinstance(branch, dict) else enumerate(branch)


def _plain(scalar: Any) -> str:
    return str(scalar) if type(scalar) in (str, int, Decimal) else payloads.dump(scalar)


def _address(at: Positions) -> str:
    return "at=" + ".".join(map(str, at))


def _list_items(items: list[str]) -> str:
    return format_html_join("", "<li>{}</li>", ((item,) for item in items))


def _name(name: str) -> str:
    return format_html('<span class="key">{}</span>', name)


def _summary(label: str, branch: Any) -> str:
    noun = ("field" if isinstance(branch, dict) else "item") + "s" * (len(branch) > 1)
    return format_html('{} <span class="size">{} {}</span>', label, f"{len(branch):,}", noun)


def _unloaded(summary: str, address: str) -> str:
    return format_html('<details data-part="{}"><summary>{}</summary><ul></ul></details>', address, summary)


def _scalar(value: Any, at: Positions) -> str:
    if isinstance(value, str):
        return format_html('<span class="value text">{}</span>', _text(value, at, 0))
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return format_html('<span class="value {}">{}</span>', "number" if is_number else "word", payloads.dump(value))


def _text(text: str, at: Positions, start: int) -> str:
    """Each piece is ten times as long as all before it, so the longest text takes four clicks."""
    end = max(_TEXT_CHARS, 10 * start)
    if end >= len(text):
        return format_html("{}", text[start:])
    button = '{}<button type="button" class="more" data-more-text="{}">Show more ({} characters left)</button>'
    return format_html(button, text[start:end], f"{_address(at)}&from={end}", f"{len(text) - end:,}")
