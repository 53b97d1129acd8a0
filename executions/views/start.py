"""The form that starts an execution."""

import json
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import store
from executions.engine.starting.inputs import InvalidInput
from executions.errors import Invalid, Refused
from executions.formats import numbers, payloads
from executions.models import LATEST, Execution, FunctionVersion
from executions.queries import functions
from executions.services import actions
from executions.views import input_form
from executions.views.base import done, is_htmx, page, render
from executions.views.input_form import InputForm

_MARKED = "Nothing was started: correct the marked fields."
_CHANGED = "Nothing was started: the function now takes other fields. Fill these in and start again."
_NOT_FOR_FIELDS = "The fields cannot hold this input as it is, so it stays as JSON."


@dataclass(frozen=True)
class Choice:
    reference: str
    label: str
    example: str
    as_before: bool  # the version of the execution that is started again
    schema: Any  # of its input, if fields can be made from it


@page(Permission.OPERATE)
def start(request: HttpRequest, who: Principal) -> HttpResponse:
    """`?function=` chooses the function, and `?from=` takes function, version and input from an earlier execution.

    A POST with `show` starts nothing. It redraws the input as "json", as "fields", or for another "function".
    """
    form, problem, status = request.POST.dict(), "", 200
    earlier = lookup.execution(who, earlier_id) if (earlier_id := request.GET.get("from")) else None
    if earlier and request.method != "POST":
        who.require_data()
        form = {"input": store.first_event(earlier).payload or ""}

    choices = [choice for rows in functions.catalog(who.functions).values() for choice in _choices(rows, earlier)]
    if earlier:
        form.setdefault("function", next((choice.reference for choice in choices if choice.as_before), ""))
    wanted = form.get("function") or request.GET.get("function", "").strip()
    chosen = next((choice for choice in choices if choice.reference == wanted), None)
    chosen = chosen or (choices[0] if len(choices) == 1 and not earlier else None)
    schema = chosen.schema if chosen else None
    fields = InputForm(schema, request.POST) if schema and form.get("fields_for") == input_form.digest(schema) else None
    # Browsers send every line break of a text area as CRLF.
    form["input"] = fields.text() if fields else form.get("input", "").replace("\r\n", "\n")
    show = form.get("show") if request.method == "POST" else "json" if earlier else "function"

    if not show and "fields_for" in form and not fields:
        problem, status, show = _CHANGED, 409, "function"
    elif not show:
        try:
            return _start(request, who, form, fields)
        except Refused as refusal:
            if is_htmx(request) and not fields:
                raise
            marked = fields and isinstance(refusal, InvalidInput) and fields.mark(refusal.problems)
            problem, status = _MARKED if marked else str(refusal), refusal.http_status
    if show == "function" and form["input"].strip() in ("", "{}", *(choice.example for choice in choices)):
        form["input"] = chosen.example if chosen else "{}"
    if show:
        fields = _fields_showing(schema, form["input"]) if schema and show != "json" else None

    context = {"choices": choices, "chosen": chosen, "form": form, "problem": problem, "earlier": earlier}
    editor = {"fields": fields, "note": _NOT_FOR_FIELDS if show == "fields" and not fields else ""}
    return render(request, "executions/start.html", context | editor, status=200 if is_htmx(request) else status)


def _fields_showing(schema: Any, text: str) -> InputForm | None:
    try:
        return InputForm.showing(schema, payloads.parse(text.removeprefix("\ufeff").strip() or "{}"))
    except Refused:
        return None


def _priority(text: str) -> int | None:
    if not text.strip():
        return None
    if (number := numbers.exact(text)) is None or number != int(number):
        raise Invalid(f"The priority must be a whole number, not {text.strip()[:40]!r}.")
    return int(number)


def _start(request: HttpRequest, who: Principal, form: dict[str, str], fields: InputForm | None) -> HttpResponse:
    if fields and not fields.is_valid():
        raise Invalid(_MARKED)
    started = actions.start(
        who,
        form.get("function", ""),
        form["input"],
        name=form.get("name"),
        reason=form.get("reason", ""),
        priority=_priority(form.get("priority", "")),
        start_at=form.get("start_at") or form.get("local_start_at"),  # without scripts it has no zone, and is refused
    )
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
        schema = row.input_schema if input_form.has_fields(row.input_schema) else None
        return Choice(reference, reference + (f" ({note})" if note else ""), example, as_before, schema)

    newest, several = versions[0], len(versions) > 1
    return [
        choice(newest, "", f"newest: version {newest.version}" if several else ""),
        *(choice(row, alias, f"version {row.version}") for row in versions for alias in row.aliases),
        *(choice(row, row.version) for row in versions if (several or own) and row.deployed and row.version != LATEST),
    ]
