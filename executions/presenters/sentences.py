"""What an explanation is made of."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from executions.auth.principal import Principal
from executions.formats.durations import roughly
from executions.formats.error_names import short
from executions.models import Execution, Operation
from executions.presenters import visibility
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import items

Words = tuple[str, ...]
Tone = Literal["good", "busy", "waiting", "warning", "bad", "quiet"]
_QUOTED_CHARS = 200


class Name(str):
    """A part of the sentence that names something in the user's code."""

    is_name = True


@dataclass(frozen=True)
class Explanation:
    state: str  # a stable word for this case, such as `retrying` or `no_worker`
    tone: Tone
    parts: Words
    advice: str = ""
    operation_id: str = ""  # the operation that it speaks of

    @property
    def text(self) -> str:
        return "".join(f"`{part}`" if isinstance(part, Name) else part for part in self.parts)


def say(template: str, *values: str | int | Words) -> Words:
    """Fills each `{}`, keeping the values apart so that a page can mark the names."""
    filling = iter(values)
    parts: list[str] = []
    for piece in re.split(r"(\{\})", template):
        value = next(filling) if piece == "{}" else piece
        parts += value if isinstance(value, tuple) else [value if isinstance(value, str) else f"{value:,}"]
    return tuple(filter(None, parts))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


@dataclass
class Explainer:
    """Says nothing that `who` may not see: no error or reason without data access, and no function beyond theirs."""

    execution: Execution
    who: Principal
    now: datetime
    _loaded: dict[str, Operation] = field(default_factory=dict)

    def operation(self, operation_id: str) -> Operation | None:
        if operation_id and operation_id not in self._loaded:
            found = list(self.execution.operations.filter(id=operation_id).defer("result", "error"))
            visibility.conceal_invokes(self.who, found)
            self._loaded |= {row.id: row for row in found}
        return self._loaded.get(operation_id)

    def name_of(self, operation: Operation) -> Words:
        """As in "`send` (item 1,337 of `newsletter`)". The parts of a `wait_for_callback` go by its name."""
        parent = self.operation(operation.parent_id)
        name = Name((parent if parent and parent.is_wait_for_callback else operation).label)
        item = items.around(operation, self.operation) if "~" in operation.path else None
        return say("{} ({} of {})", name, item.label, Name(item.batch.label)) if item else (name,)

    def until(self, moment: datetime | None) -> str:
        return roughly((moment or self.now) - self.now)

    def since(self, moment: datetime | None) -> str:
        return roughly(self.now - (moment or self.now))

    def aside(self, error: str) -> str:
        return f" ({_quoted(error)})" if self.who.sees_data and error else ""

    def because(self, text: str) -> str:
        return f": {_quoted(text)}" if self.who.sees_data and text else ""

    def error(self) -> str:
        execution = self.execution
        shown = HiddenInvokes(self.who, execution).concealed({"ErrorMessage": execution.error_message}) or {}
        return self.aside(short(execution.error_type)) + self.because(shown["ErrorMessage"])


def _quoted(text: str) -> str:
    line = " ".join(text.split()).rstrip(".")
    return line if len(line) <= _QUOTED_CHARS else line[:_QUOTED_CHARS] + "…"
