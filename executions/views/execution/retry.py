"""Retry, and re-run from an operation: first the plan, then the action on exactly that plan."""

from dataclasses import replace
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine.retrying.retry import Request
from executions.engine.retrying.retry_plan import Plan
from executions.engine.undoing import undo_record
from executions.errors import NeedsDecision
from executions.formats import payloads, values
from executions.models import RETRYABLE, FunctionVersion, Operation
from executions.presenters import retry_advice
from executions.queries import items
from executions.services import actions, previews
from executions.views.base import page
from executions.views.execution import dialogs

_RESULT = "result-"
_MOST_RESULT_BOXES = 20


@page(Permission.OPERATE)
def retry(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    asked = _asked(request, who, execution_id)

    def action() -> None:
        try:
            actions.retry(who, execution_id, dialogs.reason(request), _with_choices(request, asked))
        except NeedsDecision as refusal:
            if refusal.after_undo:
                raise NeedsDecision("Confirm first that work which was not undone may run again.") from None
            raise NeedsDecision(
                "Decide about the interrupted step first: it may already have had its effect."
            ) from None

    return dialogs.confirm(
        request,
        who,
        execution_id,
        "retry",
        "Running again.",
        preview=partial(previews.retry, who, request=asked),
        as_chosen=partial(previews.retry, who, request=asked, lock=True),
        action=action,
        present=lambda preview: _present(request, preview.shown["plan"], asked),
    )


def _asked(request: HttpRequest, who: Principal, execution_id: str) -> Request:
    """To record the result of a step that the handler moved on from is to re-run from that step."""
    if step_id := request.GET.get("record"):
        retryable = lookup.execution(who, execution_id).status in RETRYABLE
        is_cause = retryable and any(row.id == step_id for row in actions.preview_retry(who, execution_id).again)
        return Request(from_operation=None if is_cause else step_id)
    return Request(from_operation=request.GET.get("from") or None, only_undos=request.GET.get("only") == "undos")


def _with_choices(request: HttpRequest, asked: Request) -> Request:
    posted = request.POST
    results = {
        name.removeprefix(_RESULT): values.as_step_result(payloads.parse(text, "The result"))
        for name in posted
        if name.startswith(_RESULT) and (text := posted.get(name, "").removeprefix("\ufeff").strip())
    }
    return replace(
        asked,
        repeat_interrupted="repeat_interrupted" in posted,
        stop_children="stop_children" in posted,
        results=results,
        version=posted.get("version") or None,
    )


def _present(request: HttpRequest, plan: Plan, asked: Request) -> dict[str, Any]:
    if plan.only_undos:
        return {"template": "retry_undos", "ticked": [row.id for row in plan.undos if _RESULT + row.id in request.POST]}
    execution, undecided, children = plan.execution, plan.all_undecided(), list(plan.descendants())
    for part in (plan, *children):
        _note_items(part)
    first = {request.GET.get("record"), *(step.id for step in undecided)}
    steps = sorted((row for row in plan.again if row.type == "STEP"), key=lambda step: step.id not in first)
    boxes = [(step, request.POST.get(_RESULT + step.id, "")) for step in steps[:_MOST_RESULT_BOXES]]
    undone = {row.id for row in plan.undone + plan.repeated}  # these have notices of their own
    repeated = [row for row in plan.again + plan.discarded if row.id not in undone]
    unasked = [row for part in (plan, *children) for row in part.repeated]
    in_doubt = [step for step in undecided if step.type == "STEP" and step.status != "SUCCEEDED"]
    origin = next((row for row in plan.again + plan.discarded if row.id == asked.from_operation), None)
    others = FunctionVersion.objects.filter(function=execution.function, deployed=True, durable=execution.durable)
    replaced = [invoke for invoke in plan.invokes if not invoke.same_child]
    return {
        "origin": origin,
        "undecided": undecided,
        "unasked": unasked,
        "interrupted": [step for step in in_doubt if not undo_record.ran_unstored(step)],
        "unstored": [step for step in in_doubt if undo_record.ran_unstored(step)],
        "done_once": [row for row in repeated if row.at_most_once and (row.status == "SUCCEEDED" or row is origin)],
        "never_run": [(row, plan.never_run[row.id]) for row in plan.reopened if plan.never_run.get(row.id)],
        "futile": retry_advice.would_end_the_same(plan),
        "reused": [invoke.operation for invoke in plan.invokes if invoke.same_child],
        "replaced": [invoke.operation for invoke in replaced],
        "still_running": [invoke.child for invoke in replaced if invoke.stoppable],
        "unstoppable": sum(invoke.running and not invoke.stoppable for invoke in replaced),
        "children": children,
        "boxes": [] if plan.undos else boxes,
        "boxes_open": any(text or step.id in first for step, text in boxes),
        "versions": sorted(others.exclude(version=execution.version), key=lambda version: -version.rank),
    }


def _note_items(plan: Plan) -> None:
    """Give each operation `item`, so that the 2,000 steps named `send` can be told apart."""
    operations: dict[str, Operation] = {
        row.id: row for row in plan.kept + plan.again + plan.discarded + plan.reopened + plan.continued
    }
    for operation in operations.values():
        item = None if items.is_named_by_index(operation) else items.around(operation, operations.get)
        operation.item = item  # type: ignore[attr-defined]
