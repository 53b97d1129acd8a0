"""A callback as an approver sees it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.urls import reverse

from executions.auth.principal import Principal
from executions.database import clock
from executions.models import Callback, CallbackStatus, Event, Status
from executions.queries import inbox
from executions.views.approvals.answer import AnswerForm
from executions.views.execution import payload

_URGENT = timedelta(hours=1)
_EXECUTION_ENDS = {
    Status.STOPPED.value: "Its execution was stopped before anyone answered.",
    Status.TIMED_OUT.value: "Its execution passed its deadline before anyone answered.",
    Status.FAILED.value: "Its execution failed before anyone answered.",
}


@dataclass(frozen=True)
class Ending:
    """Why a callback can no longer be answered."""

    label: str
    tone: str
    icon: str
    text: str
    at: datetime | None = None
    note: str = ""


@dataclass
class Card:
    callback: Callback
    title: str
    ending: Ending | None
    closing: inbox.Closing | None = None
    urgent: bool = False
    form: AnswerForm | None = None  # None once it has ended, and for one who may not answer it
    prose: str = ""  # details that are text
    details: payload.Shown | None = None
    input: payload.Shown | None = None
    problem: str = ""


def title(who: Principal, callback: Callback) -> str:
    asked = (callback.approval or {}).get("title") if who.reads_approval(callback) else None
    return (asked or callback.name or "Unnamed callback")[:300]


def cards(who: Principal, callbacks: list[Callback], *, prefixed: bool) -> list[Card]:
    """With `prefixed`, their fields can share one form."""
    made = [Card(callback, title(who, callback), _ending(who, callback)) for callback in callbacks]
    waiting = [card for card in made if not card.ending]
    for card in waiting:
        card.closing = inbox.closing(card.callback)
        card.urgent = bool(card.closing and card.closing.at - clock.now() < _URGENT)
        if who.may_answer(card.callback):
            card.form = AnswerForm(card.callback, prefix=card.callback.id if prefixed else None)
    if who.sees_data:
        _add_payloads(waiting)
    return made


def _add_payloads(waiting: list[Card]) -> None:
    starts = Event.objects.filter(execution__in={card.callback.execution_id for card in waiting}, number=1)
    inputs = dict(payload.beginnings(starts).values_list("execution_id", "beginning"))
    for card in waiting:
        callback = card.callback
        details = (callback.approval or {}).get("details")
        if isinstance(details, str) and len(details) <= payload.INLINE_CHARS:
            card.prose = details
        elif details is not None:
            card.details = payload.of_value(details, reverse("durable:approval_details", args=[callback.id]))
        if (text := inputs.get(callback.execution_id)) is not None:
            url = reverse("durable:approval_input", args=[callback.id])
            card.input = payload.of_beginning(text, url, open_levels=2)


def _ending(who: Principal, callback: Callback) -> Ending | None:
    execution = callback.execution
    if callback.decided_at and callback.status != CallbackStatus.WAITING:
        look = ("Approved", "good", "succeeded") if callback.approved else ("Rejected", "bad", "failed")
        by = "You" if callback.decided_by == who.name else callback.decided_by
        paused = execution.status in (Status.PAUSED, Status.PAUSING)
        note = "Its execution is paused, and goes on with this answer when it is resumed." if paused else ""
        return Ending(*look, f"{by} {look[0].lower()} this", callback.decided_at, note)
    if callback.status == CallbackStatus.CLOSED:
        text = _EXECUTION_ENDS.get(execution.status, "Its execution went on without an answer.")
        return Ending("Stopped" if execution.status == Status.STOPPED else "Closed", "plain", "stopped", text)
    # The scheduler may not have come round to a deadline yet, but an answer would already be refused.
    closing = inbox.closing(callback)
    if callback.status != CallbackStatus.WAITING or (closing and closing.at <= clock.now()):
        return Ending("Timed out", "bad", "clock", "Nobody answered in time.")
    return None
