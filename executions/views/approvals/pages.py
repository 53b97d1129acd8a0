"""The inbox's two tabs, and one callback by itself."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django_htmx.http import trigger_client_event

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import store
from executions.errors import CallbackClosed, Invalid, NotFound, Refused
from executions.models import Callback, CallbackStatus
from executions.queries import inbox, paging
from executions.views.approvals.answer import AnswerForm
from executions.views.approvals.cards import cards, title
from executions.views.base import done, is_htmx, page, render
from executions.views.execution import dialogs, download

_PER_PAGE = 20
_COUNTED = 1000


@dataclass
class _Outcome:
    """Of the answers in one request. Each stands or falls by itself."""

    said: str = ""
    refused: dict[str, tuple[AnswerForm | None, str, str]] = field(default_factory=dict)  # id: form, title, why


@page(Permission.SEE_CALLBACKS)
def waiting(request: HttpRequest, who: Principal) -> HttpResponse:
    outcome = _answer_chosen(request, who) if request.method == "POST" else _Outcome()
    if outcome.said and not outcome.refused and not is_htmx(request):
        return done(request, outcome.said, request.get_full_path())
    rows = _filtered(request, who, inbox.waiting(who.functions, _execution_id(request)))
    listed = paging.page(rows, inbox.MOST_URGENT_FIRST, request.GET.get("cursor"), _PER_PAGE)
    shown = cards(who, listed.items, prefixed=True)
    for card in shown:
        if card.callback.id in outcome.refused:
            card.form, _, card.problem = outcome.refused.pop(card.callback.id)
        elif card.form and f"{card.callback.id}-comment" in request.POST:
            card.form = AnswerForm(card.callback, request.POST, prefix=card.callback.id).unchecked()
    context = {
        "cards": shown,
        "listed": listed,
        "count": _count(rows),
        "answerable": sum(card.form is not None for card in shown),
        "picked": request.POST.getlist("picked"),
        "comment": request.POST.get("comment", "") if not outcome.said else "",
        "said": "" if is_htmx(request) else outcome.said,
        "missed": [(name, why) for _, name, why in outcome.refused.values()],
    }
    response = render(request, "executions/approvals/waiting.html", context)
    if request.method == "POST":
        trigger_client_event(response, "durable:answered", {"said": outcome.said}, after="settle")
    return response


def _count(rows: QuerySet[Callback]) -> str:
    count = rows.order_by()[: _COUNTED + 1].count()
    return f"{_COUNTED:,}+" if count > _COUNTED else f"{count:,}"


def _answer_chosen(request: HttpRequest, who: Principal) -> _Outcome:
    who.require(Permission.ANSWER)
    posted, outcome = request.POST, _Outcome()
    approve = "approve" in posted
    target = posted.get("approve") or posted.get("reject", "")
    chosen = list(dict.fromkeys(posted.getlist("picked"))) if target == "picked" else [target]
    if not any(chosen):
        outcome.refused[""] = (None, "Nothing was answered", "Tick the callbacks to answer first.")
    answered = []
    for callback_id in filter(None, chosen):
        form = None
        try:
            form = AnswerForm(lookup.callback(who, callback_id, Permission.ANSWER), posted, prefix=callback_id)
            _send(form, who, approve, posted.get("comment", "") if target == "picked" else "")
            answered.append(form.callback)
        except Refused as refusal:
            kept = form if approve or form is None else form.unchecked()
            outcome.refused[callback_id] = (kept, title(form.callback) if form else "Not answered", str(refusal))
    if answered:
        what = title(answered[0]) if len(answered) == 1 else f"{len(answered)} callbacks."
        outcome.said = f"{'Approved' if approve else 'Rejected'}: {what}"
    return outcome


def _send(form: AnswerForm, who: Principal, approve: bool, comment: str = "") -> None:
    callback = form.callback
    # Said before any fault in the form, which would no longer matter. The engine decides a true race.
    if callback.decided_at and callback.status != CallbackStatus.WAITING:
        raise CallbackClosed(
            f"{callback.decided_by} already {'approved' if callback.approved else 'rejected'} this callback."
        )
    (form.approve if approve else form.reject)(who, comment.strip())


@page(Permission.SEE_CALLBACKS)
def decided(request: HttpRequest, who: Principal) -> HttpResponse:
    rows = _filtered(request, who, inbox.decided(who.functions, _execution_id(request)))
    listed = paging.page(rows, inbox.NEWEST_DECISION_FIRST, request.GET.get("cursor"), 50)
    context = {"listed": listed, "decisions": [(title(callback), callback) for callback in listed.items]}
    return render(request, "executions/approvals/decided.html", context)


def _execution_id(request: HttpRequest) -> UUID | None:
    text = request.GET.get("execution", "").strip()
    try:
        return UUID(text) if text else None
    except ValueError:
        raise NotFound(f"{text[:80]!r} is not an execution id.") from None


def _filtered(request: HttpRequest, who: Principal, rows: QuerySet[Callback]) -> QuerySet[Callback]:
    if function := request.GET.get("function", "").strip():
        rows = rows.filter(function=function)
    return rows.filter(group__in=["", *who.groups]) if request.GET.get("mine") else rows


@page(Permission.SEE_CALLBACKS)
def one(request: HttpRequest, who: Principal, callback_id: str) -> HttpResponse:
    """What "Resolve callback" opens, and what a notification can link to."""
    posting = request.method == "POST"
    callback = lookup.callback(who, callback_id, Permission.ANSWER if posting else Permission.SEE_CALLBACKS)
    (card,) = cards(who, [callback], prefixed=False)
    context: dict[str, Any] = {"card": card, "callback": callback}
    if not posting:
        return dialogs.form(request, "approvals/one", **context)
    form, approve = AnswerForm(callback, request.POST), "approve" in request.POST
    try:
        if approve == ("reject" in request.POST):
            raise Invalid("Choose Approve or Reject.")
        _send(form, who, approve)
    except Refused as refusal:
        card.form = card.form and (form if approve else form.unchecked())
        return dialogs.form(request, "approvals/one", refusal, **context)
    after = dialogs.page_of(callback.execution) if who.may(Permission.VIEW) else reverse("durable:approvals")
    return done(request, f"{'Approved' if approve else 'Rejected'}: {card.title}", after)


@page(Permission.SEE_CALLBACKS)
def input_file(request: HttpRequest, who: Principal, callback_id: str) -> HttpResponse:
    """An approver may read the input of an execution only while it waits for an answer."""
    callback = lookup.callback(who, callback_id)
    who.require_data()
    if callback.status != CallbackStatus.WAITING:
        raise NotFound("This callback no longer waits for an answer.")
    execution = callback.execution
    return download.file(store.first_event(execution).payload or "null", f"{execution.name}-input.json")
