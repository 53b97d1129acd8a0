"""What undoing adds to an execution's explanation."""

import re
from dataclasses import replace

from django.db.models import Count

from executions.engine import store
from executions.engine.undoing import undo, undo_record
from executions.errors import CANCELLED, ErrorObject
from executions.formats.error_names import short
from executions.models import Operation, Status
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.presenters.sentences import Explainer, Explanation, Name, Words, say
from executions.queries import actors

# States that say more about what an operator can do than "undoing" would.
_KEPT_STATES = ("retrying", "paused", "pausing", "function_paused")
_SEARCHED_STEPS = 200
_STANDS_ALONE = re.compile(r"Cancelled( by .{1,200})?\.")  # the message when nobody gave a reason


def while_undoing(explainer: Explainer, found: Explanation) -> Explanation:
    """`found` says what the execution is doing, as for any other."""
    execution, group = explainer.execution, _group(explainer)
    if group is None:  # it has ended since its row was read
        return found
    counts = _counts(group)
    if counts:
        total, finished = sum(counts.values()), counts.get("SUCCEEDED", 0) + counts.get("FAILED", 0)
        doing = say("Undoing its steps, {} of {} finished. {}", finished, total, found.parts)
    elif execution.token:
        doing = say("Nothing new starts, and the steps that are running finish first. {}", found.parts)
    elif children := undo.live_children(execution).count():
        doing = say("Waiting for {} to end first.", "its child" if children == 1 else f"{children:,} children")
    else:
        doing = ("It is waiting for the scheduler.",)
    if group.option("then_retry"):
        cause: Words = ("Retried.",)
        then = "Once its undos have succeeded, it runs again from the earliest undone step."
    else:
        cause = _cause(explainer, group.error or {})
        status = "cancelled" if undo.is_cancelled(group) else Status(execution.ending_as).label.lower()
        then = f"It then ends as {status}."
    state = found.state if found.state in _KEPT_STATES or found.tone == "bad" else "undoing"
    return replace(found, state=state, parts=say("{} {}", cause, doing), advice=found.advice or then)


def cancelled(explainer: Explainer, where: Words) -> Explanation:
    execution = explainer.execution
    reason = (store.outcome(execution).error or {}).get("ErrorMessage") or ""
    return Explanation("cancelled", "quiet", _cancelled(explainer, reason, where))


def after_undoing(explainer: Explainer, found: Explanation) -> Explanation:
    """`found` says how it ended."""
    counts = _counts(group) if (group := _group(explainer)) else {}
    done = counts.get("SUCCEEDED", 0)
    parts = found.parts + (say(" {} undone.", "1 step was" if done == 1 else f"{done:,} steps were") if done else ())
    if unknown := _unknown(explainer):
        more = " So may others." if len(unknown) > 1 else ""
        parts += say(" {} may have had its effect, and could not be undone.{}", explainer.name_of(unknown[0]), more)
    left = sum(counts.values()) - done
    if not left or group is None:
        return replace(found, parts=parts)
    undos = explainer.execution.operations.filter(parent_id=group.id).exclude(status="SUCCEEDED")
    first = undos.order_by("status", "sequence").first()  # FAILED sorts first
    if first is None:  # one that was running when the execution was stopped has succeeded since it was counted
        return replace(found, parts=parts)
    how = "failed" if first.status == "FAILED" else "did not finish"
    error = first.error or {}
    why = explainer.aside(short(error.get("ErrorType") or "")) + explainer.because(error.get("ErrorMessage") or "")
    others = f" {left - 1:,} other undo{'s' * (left > 2)} did not succeed either." if left > 1 else ""
    parts += say(" But {} {}{}.{}", Name(first.label), how, why, others)
    advice = "Its work is still in place. Fix the cause and choose Retry undos, or reverse it by hand."
    return Explanation("undo_failed", "bad", parts, advice, first.id)


def _unknown(explainer: Explainer) -> list[Operation]:
    """Steps that have an undo, but no result to give it."""
    if not explainer.execution.has_undos or explainer.execution.token:
        return []
    steps = explainer.execution.operations.filter(type="STEP", discarded=False).exclude(status="SUCCEEDED")
    searched = steps.defer("result").order_by("-sequence")[:_SEARCHED_STEPS]
    return [step for step in searched if step.option("undo") and undo_record.effect_is_unknown(step)]


def ending(explainer: Explainer) -> Explanation:
    """How an execution ended whose row names a failed undo in place of its own error."""
    error = store.outcome(explainer.execution).error or {}
    return Explanation("undo_failed", "bad", _cause(explainer, error))


def _cause(explainer: Explainer, error: ErrorObject) -> Words:
    kind, status = error.get("ErrorType"), explainer.execution.ending_as
    if kind == CANCELLED:
        return _cancelled(explainer, error.get("ErrorMessage") or "", ())
    if explainer.execution.status == Status.STOPPED or status == Status.STOPPED:
        return ("Stopped while it was being undone.",)
    if status == Status.TIMED_OUT:
        return ("It passed its deadline.",)
    shown = (HiddenInvokes(explainer.who, explainer.execution).concealed(error) or {}).get("ErrorMessage") or ""
    return say("It failed{}.", explainer.because(shown))


def _cancelled(explainer: Explainer, reason: str, where: Words) -> Words:
    entry = actors.behind(explainer.execution, "cancel")
    by = f" by {entry.actor}" if entry else ""
    if reason == undo_record.CANCELLED_WITH_CALLER:
        return say("Cancelled{}{}, through an execution that invoked it.", where, by)
    if _STANDS_ALONE.fullmatch(reason) and not by:
        return (reason if explainer.who.sees_data else "Cancelled.",)
    because = "" if reason == f"Cancelled{by}." else explainer.because(reason)
    return say("Cancelled{}{}{}.", where, by, because)


def _group(explainer: Explainer) -> Operation | None:
    return undo_record.current_group(explainer.execution.operations.filter(parent_id="", path=undo_record.GROUP_PATH))


def _counts(group: Operation) -> dict[str, int]:
    undos = Operation.objects.filter(execution_id=group.execution_id, parent_id=group.id)
    return dict(undos.values_list("status").annotate(Count("status")).order_by())
