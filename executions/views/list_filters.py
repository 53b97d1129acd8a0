"""The form above the executions list."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.http import QueryDict

from executions.models import FunctionVersion, Status
from executions.queries.search import NAMES, Filters

_SHORTCUTS = {
    "All": {},
    "Running now": {"waiting_for": "nothing"},
    "Waiting": {"waiting_for": "anything"},
    "Held back": {"waiting_for": "held"},
    "Failing": {"failing": "yes"},
    "Incomplete": {"incomplete": "yes"},
    "Overdue": {"overdue": "yes"},
    "Will time out": {"will_time_out": "yes"},
}
_WAITS = {
    "callback": "A callback",
    "signal": "A signal",
    "timer": "A timer",
    "retry": "A step's retry",
    "recovery": "Recovery from an interruption",
    "invoke": "Another execution",
    "worker": "A worker",
    "start": "Its start time",
    "slot": "A slot of its concurrency key",
    "limit": "A limit on a step",
    "held": "Start, slot or limit",
    "anything": "Anything",
    "nothing": "Nothing",
}
_RANGES = {"15m": "Last 15 minutes", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days"}
# Filters that links set and the form has no field for.
_CHIPS = {
    "step": "Step",
    "at": "At",
    "error_type": "Error",
    "concurrency_key": "Concurrency key",
    "ended_since": "Ended since",
    "parent": "Started by",
}
# The same for those that are yes or no, with a label for each answer.
_SWITCHES = {
    "failing": ("Failing", "Not failing"),
    "handled": ("Handled", "Not handled"),
    "incomplete": ("Succeeded with failed or unfinished items", "Not incomplete"),
    "overdue": ("Overdue", "Not overdue"),
    "will_time_out": ("Waits past its deadline", "Does not wait past its deadline"),
    "on_hold": ("On hold", "Not on hold"),
}


def context(
    typed: QueryDict, filters: Filters | None, catalog: Mapping[str, list[FunctionVersion]], place: str = ""
) -> dict[str, Any]:
    """Without `filters`, which could not be read, the form keeps what was typed. `place` labels the `at` filter."""
    query = filters.as_query() if filters else {name: typed.get(name, "") for name in NAMES if typed.get(name)}
    versions = [row for name, known in catalog.items() if query.get("function", name) == name for row in known]
    choices = {
        "function": ("Function", {name: name for name in catalog}),
        "version": ("Version", {row.version: row.version for row in sorted(versions, key=lambda row: -row.rank)}),
        "status": ("Status", {status.value: status.label.capitalize() for status in Status}),
        "waiting_for": ("Waits for", _WAITS),
    }
    since, until = typed.get("since", "").strip(), typed.get("until", "").strip()
    preset = None if until else _RANGES.get(since)
    return {
        "query": query,
        "shortcuts": [(label, wanted, wanted == query) for label, wanted in _SHORTCUTS.items()],
        "selects": _selects(choices, query),
        "chips": _chips(query, place),
        "range": {
            "presets": _RANGES,
            "preset": preset,
            "since": since,
            "until": until,
            # Times that are in the address already keep their zone. Otherwise the browser fills in its own.
            "zone": (typed.get("tz") or "UTC") if (since or until) and not preset else "",
        },
    }


def _selects(choices: dict[str, tuple[str, dict[str, str]]], query: dict[str, str]) -> Iterator[dict[str, object]]:
    for name, (label, options) in choices.items():
        value = query.get(name, "")
        # A value from a link, such as two statuses, must survive the next use of the form.
        spelled = ", ".join(options.get(part, part) for part in value.split(","))
        yield {"name": name, "label": label, "value": value, "options": options | ({value: spelled} if value else {})}


def _chips(query: dict[str, str], place: str) -> Iterator[dict[str, str]]:
    for name, value in query.items():
        if name in _SWITCHES:
            yield {"name": name, "value": value, "label": _SWITCHES[name][value == "no"]}
        elif name in _CHIPS:
            yield {"name": name, "value": value, "label": _CHIPS[name], "text": (name == "at" and place) or value}
