"""The inbox's tabs of what waits for an answer.

A card never moves and never leaves while the page is open, or a click meant for it could land on another. So each
refresh and each answer says which cards are `shown`, and gets those back in the same order, whatever became of them.
"""

from dataclasses import dataclass, field

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django_htmx.http import trigger_client_event

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.errors import Refused
from executions.formats import payloads
from executions.models import Callback
from executions.queries import inbox, paging
from executions.views.approvals import answer, tabs
from executions.views.approvals.cards import Card, cards, title
from executions.views.base import is_htmx, page, render

_PER_PAGE = 20


@dataclass
class _Answers:
    """How the answers in one request went. Each stands or falls by itself."""

    said: str = ""
    refused: dict[str, str] = field(default_factory=dict)  # why, by callback id; "" stands for all of them
    forms: dict[str, answer.AnswerForm] = field(default_factory=dict)  # those whose faults are to be marked
    several: bool = False


@page(Permission.SEE_CALLBACKS)
def inbox_page(request: HttpRequest, who: Principal, kind: inbox.Kind) -> HttpResponse:
    posting, cursor = request.method == "POST", request.GET.get("cursor")
    shown = list(dict.fromkeys((request.POST if posting else request.GET).get("shown", "").split()))[:_PER_PAGE]
    rows = tabs.filtered(request, who, inbox.waiting(who.functions), kind)
    if cursor:
        paging.page(rows.none(), inbox.MOST_URGENT_FIRST, cursor)  # refuses a stale cursor before anything is answered
    answers = _answer_chosen(request, who) if posting else _Answers()
    listed = paging.page(rows, inbox.MOST_URGENT_FIRST, cursor, _PER_PAGE)
    if cursor and not (listed.items or shown or posting):
        return HttpResponseRedirect(_address(request, cursor="", shown=""))

    waiting = {callback.id: callback for callback in listed.items}
    ids = list(dict.fromkeys([*shown, *waiting]))[:_PER_PAGE]
    places = _places(who, ids, waiting)
    if posting:
        _restore_typing(request, who, [card for _, card in places if card], answers)
    open_cards = [card for _, card in places if card and not card.ending]
    shared = tabs.context(request, who)
    context = shared | {
        "tab": kind,
        "places": places,
        "shown": " ".join(ids),
        "address": _address(request, shown=""),
        "live_address": _address(request, shown=" ".join(ids)),
        "elsewhere": max(0, shared["counts"][kind] - len(open_cards)),
        "has_closed": len(open_cards) < len(places),
        # "Next page" would pass over a card that belongs on this page but has found no room on it.
        "listed": listed if waiting.keys() <= set(ids) else None,
        "picked": request.POST.getlist("picked"),
        "comment": "" if answers.several and not answers.refused else request.POST.get("comment", ""),
    }
    # A refusal is shown on its card if that is still open. Otherwise it must be said, or it would pass for a success.
    on_cards = {card.callback.id for card in open_cards}
    missed = list(dict.fromkeys(why for callback_id, why in answers.refused.items() if callback_id not in on_cards))
    told = {"said": answers.said, "missed": missed}
    response = render(request, "executions/approvals/waiting.html", context | ({} if is_htmx(request) else told))
    if posting:
        finished = answers.several and not answers.refused
        trigger_client_event(response, "durable:answered", told | {"finished": finished})
    return response


def _address(request: HttpRequest, **changes: str) -> str:
    query = request.GET.copy()
    for name, value in changes.items():
        query.setlist(name, [value] if value else [])
    return f"{request.path}?{query.urlencode()}".removesuffix("?")


def _places(who: Principal, ids: list[str], waiting: dict[str, Callback]) -> list[tuple[str, Card | None]]:
    """A place stays without a card if its callback has been deleted, or the user may no longer see it."""
    others = who.scope_callbacks(inbox.retained(who.functions)).filter(id__in=set(ids) - waiting.keys())
    found = waiting | {callback.id: callback for callback in others}
    made = {card.callback.id: card for card in cards(who, [found[id] for id in ids if id in found], prefixed=True)}
    return [(callback_id, made.get(callback_id)) for callback_id in ids]


def _restore_typing(request: HttpRequest, who: Principal, shown: list[Card], answers: _Answers) -> None:
    for card in shown:
        callback = card.callback
        card.problem = answers.refused.get(callback.id, "")
        if card.form and callback.id in answers.forms:
            card.form = answers.forms[callback.id]
        elif card.form and f"{callback.id}-comment" in request.POST:
            card.form = answer.form_for(who, callback, request.POST, prefix=callback.id).unchecked()


def _answer_chosen(request: HttpRequest, who: Principal) -> _Answers:
    who.require(Permission.ANSWER)
    posted, approve = request.POST, "approve" in request.POST
    target = posted.get("approve") or posted.get("reject", "")
    answers = _Answers(several=target == "picked")
    chosen = list(dict.fromkeys(filter(None, posted.getlist("picked") if answers.several else [target])))
    try:
        comment = payloads.reason(posted.get("comment"), "The comment for all") if answers.several else ""
    except Refused as refusal:
        answers.refused[""] = f"Nothing was answered. {refusal}"
        return answers
    if not chosen:
        answers.refused[""] = "Nothing was answered. Tick the ones to answer first."
    answered = []
    for callback_id in chosen:
        try:
            callback = lookup.callback(who, callback_id, Permission.ANSWER)
            form = answer.form_for(who, callback, posted, prefix=callback_id)
            if approve:
                answers.forms[callback_id] = form
            form.send(who, approve=approve, comment=comment)
            answered.append(callback)
        except Refused as refusal:
            answers.refused[callback_id] = str(refusal)
    if answered:
        what = title(who, answered[0]) if len(answered) == 1 else f"{len(answered)} of the {len(chosen)} selected."
        answers.said = f"{'Approved' if approve else 'Rejected'}: {what}"
    return answers
