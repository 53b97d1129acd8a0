"""The inbox's tab of answers."""

from django.http import HttpRequest, HttpResponse

from executions.auth.principal import Permission, Principal
from executions.queries import inbox, paging
from executions.views.approvals import cards, tabs
from executions.views.base import page, render

_PER_PAGE = 50


@page(Permission.SEE_CALLBACKS)
def decided(request: HttpRequest, who: Principal) -> HttpResponse:
    kind: inbox.Kind = "callback" if request.GET.get("kind") == "callback" else "approval"
    rows = tabs.filtered(request, who, inbox.decided(who.functions), kind)
    listed = paging.page(rows, inbox.NEWEST_DECISION_FIRST, request.GET.get("cursor"), _PER_PAGE)
    decisions = [(cards.title(who, callback), callback) for callback in listed.items]
    context = {"tab": "decided", "kind": kind, "listed": listed, "decisions": decisions}
    return render(request, "executions/approvals/decided.html", context | tabs.context(request, who))
