"""Retry, and re-run from an operation: first the plan, then the act on exactly that plan."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine.retry import Request
from executions.engine.retry_plan import Plan
from executions.errors import Invalid, NeedsDecision, Refused
from executions.formats import payloads, values
from executions.models import RETRYABLE, FunctionVersion
from executions.services import actions
from executions.views.base import done, page
from executions.views.execution.dialogs import form, page_of, reason

_RESULT = "result-"
_MOST_RESULT_BOXES = 20


@page(Permission.OPERATE)
def retry(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    asked = _asked(request, who, execution_id)
    refusal: Refused | None = None
    if request.method == "POST":
        try:
            execution = actions.retry(who, execution_id, reason(request), _as_confirmed(request, asked))
            return done(request, "Running again.", page_of(execution))
        except NeedsDecision:
            refusal = NeedsDecision("Decide about the interrupted step first: it may already have had its effect.")
        except Refused as refused:
            refusal = refused
    plan = actions.preview_retry(who, execution_id, asked)
    return form(request, "execution/actions/retry", refusal, **_preview(request, plan, asked))


def _asked(request: HttpRequest, who: Principal, execution_id: str) -> Request:
    """To record the result of a step that the handler moved on from is to re-run from that step."""
    if step_id := request.GET.get("record"):
        retryable = lookup.execution(who, execution_id).status in RETRYABLE
        is_cause = retryable and any(row.id == step_id for row in actions.preview_retry(who, execution_id).again)
        return Request(from_operation=None if is_cause else step_id)
    return Request(from_operation=request.GET.get("from") or None)


def _as_confirmed(request: HttpRequest, asked: Request) -> Request:
    posted = request.POST
    revision = posted.get("revision", "")
    if not revision.isdecimal() or len(revision) > 10:
        raise Invalid("Look at what the retry will do, then confirm it.")
    results = {
        name.removeprefix(_RESULT): values.as_step_result(payloads.parse(text, "The result"))
        for name in posted
        if name.startswith(_RESULT) and (text := posted.get(name, "").removeprefix("\ufeff").strip())
    }
    return replace(
        asked,
        repeat_interrupted="repeat_interrupted" in posted,
        results=results,
        version=posted.get("version") or None,
        revision=int(revision),
    )


def _preview(request: HttpRequest, plan: Plan, asked: Request) -> dict[str, Any]:
    execution, undecided = plan.execution, plan.all_undecided()
    first = {request.GET.get("record"), *(step.id for step in undecided)}
    steps = sorted((row for row in plan.again if row.type == "STEP"), key=lambda step: step.id not in first)
    boxes = [(step, request.POST.get(_RESULT + step.id, "")) for step in steps[:_MOST_RESULT_BOXES]]
    repeated = plan.again + plan.discarded
    origin = next((row for row in repeated if row.id == asked.from_operation), None)
    others = FunctionVersion.objects.filter(function=execution.function, deployed=True, durable=execution.durable)
    return {
        "execution": execution,
        "plan": plan,
        "origin": origin,
        "undecided": undecided,
        # A tick given for another plan does not carry over.
        "ticked": "repeat_interrupted" in request.POST and request.POST.get("revision") == str(execution.revision),
        "done_once": [row for row in repeated if row.at_most_once and (row.status == "SUCCEEDED" or row is origin)],
        "invokes": [row for row in repeated if row.child_id],
        "children": list(_descendants(plan)),
        "boxes": boxes,
        "boxes_open": any(text or step.id in first for step, text in boxes),
        "versions": sorted(others.exclude(version=execution.version), key=lambda version: -version.rank),
    }


def _descendants(plan: Plan) -> Iterator[Plan]:
    for child in plan.children:
        yield child
        yield from _descendants(child)
