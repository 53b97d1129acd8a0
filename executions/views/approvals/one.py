"""One callback by itself, and the payloads that it shows."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import store
from executions.errors import Invalid, NotFound, Refused
from executions.formats import payloads
from executions.models import Callback, CallbackStatus
from executions.views.approvals import answer
from executions.views.approvals.cards import cards, title
from executions.views.base import done, is_htmx, page, render
from executions.views.execution import download


@page(Permission.SEE_CALLBACKS)
def one(request: HttpRequest, who: Principal, callback_id: str) -> HttpResponse:
    """What "Resolve callback" opens, and what a notification can link to."""
    if request.method != "POST":
        return _show(request, who, callback_id)
    callback = lookup.callback(who, callback_id, Permission.ANSWER)
    approve, form = "approve" in request.POST, None
    try:
        form = answer.form_for(who, callback, request.POST)
        if approve == ("reject" in request.POST):
            raise Invalid("Choose Approve or Reject.")
        form.send(who, approve=approve)
    except Refused as refusal:
        return _show(request, who, callback_id, refusal, form if approve or form is None else form.unchecked())
    # An approver stays here: in the inbox, another request would come to lie under the pointer.
    after = reverse("durable:execution", args=[callback.execution_id]) if who.may(Permission.VIEW) else request.path
    return done(request, f"{'Approved' if approve else 'Rejected'}: {title(who, callback)}", after)


def _show(
    request: HttpRequest,
    who: Principal,
    callback_id: str,
    refusal: Refused | None = None,
    typed: answer.AnswerForm | None = None,
) -> HttpResponse:
    callback = lookup.callback(who, callback_id)
    (card,) = cards(who, [callback], prefixed=False)
    card.form = card.form and (typed or card.form)
    context = {
        "card": card,
        "callback": callback,
        "may_answer": who.may_answer(callback),
        "problem": str(refusal or ""),
    }
    status = refusal.http_status if refusal and not is_htmx(request) else 200
    return render(request, "executions/approvals/one.html", context, status=status)


@page(Permission.SEE_CALLBACKS)
def input_payload(request: HttpRequest, who: Principal, callback_id: str) -> HttpResponse:
    """An approver may read the input of an execution only while it waits for an answer."""
    callback = _with_data(who, callback_id)
    if callback.status != CallbackStatus.WAITING:
        raise NotFound("This callback no longer waits for an answer.")
    execution = callback.execution
    return download.serve(request, store.first_event(execution).payload or "null", f"{execution.name}-input.json")


@page(Permission.SEE_CALLBACKS)
def details_payload(request: HttpRequest, who: Principal, callback_id: str) -> HttpResponse:
    callback = _with_data(who, callback_id)
    details = (callback.approval or {}).get("details")
    return download.serve(request, payloads.dump(details), f"{callback.execution.name}-details.json")


def _with_data(who: Principal, callback_id: str) -> Callback:
    callback = lookup.callback(who, callback_id)
    who.require_data()
    return callback
