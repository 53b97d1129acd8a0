"""Small pieces that every page draws the same way."""

import math
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html

from executions.database import clock
from executions.formats import durations, error_names, numbers
from executions.queries.overview import COUNT_CAP
from executions.templatetags.icons import PATHS

register = template.Library()
register.filter("error_name", error_names.short)
register.filter("as_typed", numbers.typed)

# status: (tone, icon)
_STATUSES = {
    "RUNNING": ("info", "running"),
    "STARTED": ("info", "running"),
    "READY": ("info", "running"),
    "WAITING": ("wait", "hourglass"),
    "PENDING": ("warn", "retry"),
    "RETRYING": ("warn", "retry"),
    "PAUSING": ("warn", "paused"),
    "PAUSED": ("warn", "paused"),
    "SUCCEEDED": ("good", "succeeded"),
    "FAILED": ("bad", "failed"),
    "TIMED_OUT": ("bad", "clock"),
    "STOPPED": ("plain", "stopped"),
    "CANCELLED": ("plain", "stopped"),
}
_UNITS = [("d", 86400), ("h", 3600), ("min", 60), ("s", 1)]


@register.simple_tag
@cache
def icon(name: str) -> str:
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', PATHS[name])


@register.simple_tag
def badge(label: str, tone: str = "plain", icon_name: str = "") -> str:
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(icon_name) if icon_name else "", label)


@register.simple_tag
@lru_cache
def status_badge(status: str, label: str = "") -> str:
    """Of an execution, operation or callback."""
    return badge(label or words(status), *_STATUSES.get(status, ("plain", "circle")))


@register.filter
def words(constant: str) -> str:
    return constant.replace("_", " ").capitalize()


@register.simple_tag
def when(moment: datetime | None) -> str:
    """As in "3 min ago" or "in 40 s". The browser keeps it current, and shows the exact time on hover."""
    if moment is None:
        return "–"
    seconds = (moment - clock.now()).total_seconds()
    return _time(moment, "relative", f"in {_remaining(seconds)}" if seconds > 0 else f"{_elapsed(-seconds)} ago")


@register.simple_tag
def span(moment: datetime | None) -> str:
    """The time since it, as in "3 h"."""
    return _time(moment, "span", _elapsed((clock.now() - moment).total_seconds())) if moment else "–"


@register.simple_tag
def time_left(moment: datetime) -> str:
    """Counts down, as in "23 s left", and then says "time is up"."""
    seconds = (moment - clock.now()).total_seconds()
    return _time(moment, "countdown", f"{_remaining(seconds)} left" if seconds > 0 else "time is up")


@register.simple_tag
def local_time(moment: datetime | None, style: str = "full") -> str:
    """In the viewer's zone. The styles are full, date, minute, date-minute and precise (with milliseconds)."""
    return _time(moment, style, f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC") if moment else "–"


def _time(moment: datetime, style: str, text: str) -> str:
    stamp = moment.isoformat(timespec="milliseconds")
    return format_html('<time datetime="{}" data-style="{}">{}</time>', stamp, style, text)


def _remaining(seconds: float) -> str:
    """Rounded to the nearest, and in up to two units, so that a wait of 3 days that has just begun reads "3 d"."""
    step = 1 if seconds < 120 else 60 if seconds < 86400 else 3600
    return durations.spoken(max(1, round(seconds / step)) * step)


def _elapsed(seconds: float) -> str:
    seconds = max(0, seconds)
    unit, size = next((pair for pair in _UNITS if seconds >= pair[1] * (2 if pair[0] == "d" else 1)), _UNITS[-1])
    return f"{int(seconds // size)} {unit}"


@register.filter
def duration(length: timedelta | float | None) -> str:
    """A timedelta or seconds, as in "48 ms", "2.4 s" or "3 h 5 min"."""
    return durations.spoken(length) if isinstance(length, timedelta | int | float) else "–"


@register.filter
def number(count: Any) -> str:
    return f"{count:,}" if isinstance(count, int) else str(count)


@register.filter
def plainly(value: Any) -> str:
    """A small JSON value without its punctuation."""
    if isinstance(value, dict):
        return ", ".join(f"{words(name).lower()} {plainly(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(plainly, value)) or "none"
    return "none" if value is None else ("yes" if value else "no") if isinstance(value, bool) else str(value)


@register.filter
def capped(count: int) -> str:
    """A count from `queries.overview`."""
    return f"{COUNT_CAP:,}+" if count > COUNT_CAP else f"{count:,}"


@register.filter
def percent(share: float | None) -> str:
    """Rounded down, so that it is 100% only if nothing failed."""
    return "–" if share is None else f"{math.floor(round(share * 1000, 6)) / 10:g}%"


@register.simple_tag(takes_context=True)
def here(context: template.Context, *changes: Any, **named: Any) -> str:
    """The query string of this page's first page, with some parameters set. An empty value takes one away."""
    pairs = dict(zip(changes[::2], changes[1::2], strict=True))
    kept = {name: values for name, values in context["request"].GET.lists() if name != "cursor"}
    query = {name: value for name, value in (kept | pairs | named).items() if value}
    return "?" + urlencode(query, doseq=True, errors="replace")


@register.simple_tag
def copy_button(text: str, label: str = "Copy") -> str:
    attributes = format_html('data-copy="{0}" aria-label="{1}" title="{1}"', text, label)
    html = '<button type="button" class="button quiet icon-only small" {}>{}</button>'
    return format_html(html, attributes, icon("copy"))


@register.simple_tag
def executions_url(base: dict[str, str] | None = None, route: str = "executions", **filters: Any) -> str:
    """The list, or another route that takes the filters of `queries.search`."""
    query = urlencode({name: value for name, value in ((base or {}) | filters).items() if value}, errors="replace")
    return reverse(f"durable:{route}") + (f"?{query}" if query else "")
