"""The form that starts an execution."""

import json
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import store
from executions.errors import Refused
from executions.models import LATEST, FunctionVersion
from executions.queries import functions
from executions.services import actions
from executions.views.base import done, is_htmx, page, render


@dataclass(frozen=True)
class Choice:
    reference: str
    label: str
    example: str


@page(Permission.OPERATE)
def start(request: HttpRequest, who: Principal) -> HttpResponse:
    """`?function=` chooses the function, and `?from=` takes function and input from an earlier execution."""
    form, problem, status = request.POST.dict(), "", 200
    if request.method == "POST":
        try:
            return _start(request, who, form)
        except Refused as refusal:
            if is_htmx(request):
                raise
            problem, status = str(refusal), refusal.http_status
    elif earlier := request.GET.get("from"):
        who.require_data()
        execution = lookup.execution(who, earlier)
        form = {"function": execution.function, "input": store.first_event(execution).payload or ""}

    choices = [choice for versions in functions.catalog(who.functions).values() for choice in _choices(versions)]
    wanted = form.get("function") or request.GET.get("function", "").strip()
    chosen = next((choice for choice in choices if choice.reference == wanted), None)
    chosen = chosen or (choices[0] if len(choices) == 1 else None)
    form.setdefault("input", chosen.example if chosen else "{}")
    context = {"choices": choices, "chosen": chosen, "form": form, "problem": problem}
    return render(request, "executions/start.html", context, status=status)


def _start(request: HttpRequest, who: Principal, form: dict[str, str]) -> HttpResponse:
    # Browsers send every line break of a text area as CRLF.
    text = form.get("input", "").replace("\r\n", "\n")
    started = actions.start(who, form.get("function", ""), text, name=form.get("name"), reason=form.get("reason", ""))
    if started.gone:
        message = "Nothing was started: this work was done before. Its result has passed retention and is gone."
        return done(request, message, reverse("durable:executions"))
    message = "Started." if started.created else "Nothing was started: this execution already has that name or key."
    return done(request, message, reverse("durable:execution", kwargs={"execution_id": started.execution.id}))


def _choices(versions: list[FunctionVersion]) -> list[Choice]:
    def choice(row: FunctionVersion, qualifier: str, note: str = "") -> Choice:
        reference = row.function_id + (f":{qualifier}" if qualifier else "")
        example = "{}" if row.example is None else json.dumps(row.example, indent=2, ensure_ascii=False)
        return Choice(reference, reference + (f" ({note})" if note else ""), example)

    newest, several = versions[0], len(versions) > 1
    return [
        choice(newest, "", f"newest: version {newest.version}" if several else ""),
        *(choice(row, alias, f"version {row.version}") for row in versions for alias in row.aliases),
        *(choice(row, row.version) for row in versions if several and row.deployed and row.version != LATEST),
    ]
