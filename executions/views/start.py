"""The form that starts an execution."""

import json
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import store
from executions.errors import Refused
from executions.models import LATEST, Execution, FunctionVersion
from executions.queries import functions
from executions.services import actions
from executions.views.base import done, is_htmx, page, render


@dataclass(frozen=True)
class Choice:
    reference: str
    label: str
    example: str
    as_before: bool  # the version of the execution that is started again


@page(Permission.OPERATE)
def start(request: HttpRequest, who: Principal) -> HttpResponse:
    """`?function=` chooses the function, and `?from=` takes function, version and input from an earlier execution."""
    form, problem, status = request.POST.dict(), "", 200
    earlier = lookup.execution(who, earlier_id) if (earlier_id := request.GET.get("from")) else None
    if request.method == "POST":
        try:
            return _start(request, who, form)
        except Refused as refusal:
            if is_htmx(request):
                raise
            problem, status = str(refusal), refusal.http_status
    elif earlier:
        who.require_data()
        form = {"input": store.first_event(earlier).payload or ""}

    choices = [choice for rows in functions.catalog(who.functions).values() for choice in _choices(rows, earlier)]
    if earlier:
        form.setdefault("function", next((choice.reference for choice in choices if choice.as_before), ""))
    wanted = form.get("function") or request.GET.get("function", "").strip()
    chosen = next((choice for choice in choices if choice.reference == wanted), None)
    chosen = chosen or (choices[0] if len(choices) == 1 and not earlier else None)
    form.setdefault("input", chosen.example if chosen else "{}")
    context = {"choices": choices, "chosen": chosen, "form": form, "problem": problem, "earlier": earlier}
    return render(request, "executions/start.html", context, status=status)


def _start(request: HttpRequest, who: Principal, form: dict[str, str]) -> HttpResponse:
    # Browsers send every line break of a text area as CRLF.
    text = form.get("input", "").replace("\r\n", "\n")
    started = actions.start(who, form.get("function", ""), text, name=form.get("name"), reason=form.get("reason", ""))
    if started.gone:
        message = "Nothing was started: this work was done before. Its result has passed retention and is gone."
        return done(request, message, reverse("durable:executions"))
    message = (
        "Started."
        if started.created
        else "Nothing was started: this execution already has that name or idempotency key."
    )
    return done(request, message, reverse("durable:execution", kwargs={"execution_id": started.execution.id}))


def _choices(versions: list[FunctionVersion], earlier: Execution | None) -> list[Choice]:
    own = earlier.version if earlier and earlier.function == versions[0].function_id else None

    def choice(row: FunctionVersion, qualifier: str, note: str = "") -> Choice:
        reference = row.function_id + (f":{qualifier}" if qualifier else "")
        example = "{}" if row.example is None else json.dumps(row.example, indent=2, ensure_ascii=False)
        # By its number if it has one, which a deploy or a moved alias cannot change while the form is open.
        as_before = row.version == own and qualifier == ("" if own == LATEST else own)
        note = "as before" if as_before and qualifier else note
        return Choice(reference, reference + (f" ({note})" if note else ""), example, as_before)

    newest, several = versions[0], len(versions) > 1
    return [
        choice(newest, "", f"newest: version {newest.version}" if several else ""),
        *(choice(row, alias, f"version {row.version}") for row in versions for alias in row.aliases),
        *(choice(row, row.version) for row in versions if (several or own) and row.deployed and row.version != LATEST),
    ]
