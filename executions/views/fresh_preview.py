"""Refusing a dialog whose preview has gone out of date."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse

from executions.errors import Conflict, Refused
from executions.views.base import is_htmx, render


def refuse(request: HttpRequest, template: str, context: Mapping[str, Any], refusal: Refused) -> HttpResponse:
    """Show the dialog again as it is now, with why nothing was done. htmx swaps in only a successful reply."""
    status = 200 if is_htmx(request) else refusal.http_status
    return render(request, template, {**context, "problem": str(refusal)}, status=status)


def unless_confirmed(request: HttpRequest, template: str, **subject: Any) -> HttpResponse | None:
    """The dialog for one object, or None once it has been confirmed. It posts that object's `state` as `shown`."""
    if request.method != "POST":
        return render(request, template, subject)
    (state,) = (value.state for value in subject.values())
    if request.POST.get("shown", state) != state:
        refusal = Conflict("Nothing was done: this has changed since you opened the dialog. This is how it is now.")
        return refuse(request, template, subject, refusal)
    return None
