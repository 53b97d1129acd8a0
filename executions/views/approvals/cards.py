"""A waiting callback as an approver sees it."""

from dataclasses import dataclass
from datetime import timedelta

from django.urls import reverse

from executions.auth.principal import Permission, Principal
from executions.engine import clock
from executions.models import Callback, Event
from executions.queries import inbox
from executions.views.approvals.answer import AnswerForm
from executions.views.execution import payload

_INPUT_CHARS = 20_000
_URGENT = timedelta(hours=1)


@dataclass
class Card:
    callback: Callback
    closing: inbox.Closing | None
    urgent: bool
    form: AnswerForm | None  # None for one who may not answer it
    prose: str = ""  # details that are text
    details: payload.Shown | None = None
    input: payload.Shown | None = None
    problem: str = ""

    @property
    def title(self) -> str:
        return title(self.callback)


def title(callback: Callback) -> str:
    return ((callback.approval or {}).get("title") or callback.name or "Unnamed callback")[:300]


def cards(who: Principal, callbacks: list[Callback], *, prefixed: bool) -> list[Card]:
    """With `prefixed`, their fields can share one form."""
    starts = Event.objects.filter(execution__in={callback.execution_id for callback in callbacks}, number=1)
    inputs = dict(payload.beginnings(starts, _INPUT_CHARS).values_list("execution_id", "beginning"))
    made = []
    for callback in callbacks:
        closing = inbox.closing(callback)
        may_answer = who.may(Permission.ANSWER) and (not callback.group or callback.group in who.groups)
        form = AnswerForm(callback, prefix=callback.id if prefixed else None) if may_answer else None
        made.append(card := Card(callback, closing, bool(closing and closing.at - clock.now() < _URGENT), form))
        details = (callback.approval or {}).get("details") if who.sees_data else None
        if isinstance(details, str):
            card.prose = details
        elif details is not None:
            card.details = payload.of_value(details)
        if who.sees_data and (text := inputs.get(callback.execution_id)) is not None:
            url = reverse("durable:approval_input", args=[callback.id])
            card.input = payload.of_beginning(text, url, _INPUT_CHARS, open_levels=2)
    return made
