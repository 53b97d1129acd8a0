"""An execution's progress, as one line of text."""

from decimal import Decimal
from typing import Any, NamedTuple

from django import template

from executions.formats import payloads, values

register = template.Library()


class Shown(NamedTuple):
    text: str
    done: int | Decimal = 0
    total: int | Decimal = 0  # if not 0, there is a bar too


@register.filter
def progress(stored: str) -> Shown:
    value = values.of_text(stored)
    if not isinstance(value, dict) or not value:
        return Shown(_plain(value))
    text = " · ".join(f"{name}: {_plain(part)}" for name, part in value.items())
    done, total = value.get("done", ""), value.get("total", "")
    has_bar = all(type(number) in (int, Decimal) for number in (done, total)) and 0 <= done <= total
    return Shown(text, done, total) if has_bar else Shown(text)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else payloads.dump(value)
