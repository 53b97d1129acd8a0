"""How an execution ended. Where the advice is empty, `retry_advice` has it."""

from dataclasses import replace

from executions import limits
from executions.engine.ending import WORKER_LOST
from executions.errors import CANCELLED, MISMATCH
from executions.formats.durations import spoken
from executions.formats.error_names import short
from executions.models import Operation, Status
from executions.presenters import explain_undo
from executions.presenters.sentences import Explainer, Explanation, Name, Words, say, times
from executions.queries import actors

_SEARCHED_BATCHES = 200
_NOT_DETERMINISTIC = "The handler is not deterministic"  # how a mismatch begins if the code has not changed


class Ended(Explainer):
    def explain(self) -> Explanation:
        execution = self.execution
        took = spoken((execution.ended_at or self.now) - execution.started_at)
        if execution.continued_as:
            return Explanation("continued", "good", say("It continued as a new execution after {}.", took))
        if execution.status == Status.SUCCEEDED:
            return self._succeeded(took)
        if execution.failed_undos:
            return explain_undo.ending(self)
        operation = self.operation(execution.current_id)
        where = say(" at {}", self.name_of(operation)) if operation else ()
        if execution.status == Status.STOPPED and execution.error_type == CANCELLED:
            found = explain_undo.cancelled(self, where)
        elif execution.status == Status.STOPPED:
            found = self._stopped(where)
        elif execution.status == Status.TIMED_OUT:
            found = Explanation("timed_out", "bad", say("Timed out{}: it passed its deadline after {}.", where, took))
        else:
            found = self._failed(operation, where)
        if execution.token and not found.advice:
            advice = "It is being killed." if execution.kill else "A step is still running. Its result will be kept."
            found = replace(found, advice=advice)
        return replace(found, operation_id=execution.current_id)

    def _succeeded(self, took: str) -> Explanation:
        execution = self.execution
        words = say("Succeeded in {}{}", took, f", retried {times(execution.retries)}" if execution.retries else "")
        counts = {"failed": execution.failed_items, "never finished": execution.unfinished_items}
        if not any(counts.values()):
            return Explanation("succeeded", "good", (*words, "."))
        batches = self._incomplete_batches()
        noun = "branch" if batches and all(batch.sub_type == "Parallel" for batch in batches) else "item"
        plural = "branches" if noun == "branch" else "items"
        what = " and ".join(f"{n:,} {noun if n == 1 else plural} {verb}" for verb, n in counts.items() if n)
        where = say(" in {}", Name(batches[0].label)) if len(batches) == 1 else ()
        return Explanation(
            "succeeded",
            "warning",
            say("{}, but{} {}.", words, where, what),
            "The handler carried on without them. To try one again, select it and choose Re-run from here.",
            batches[0].id if batches else "",
        )

    def _incomplete_batches(self) -> list[Operation]:
        """Empty if the execution has too many maps and parallels to look through."""
        rows = self.execution.operations.filter(type="CONTEXT", sub_type__in=["Map", "Parallel"], discarded=False)
        batches = list(rows.defer("result", "error").order_by("sequence")[: _SEARCHED_BATCHES + 1])
        incomplete = [batch for batch in batches if batch.option("failed_items") or batch.option("unfinished_items")]
        return incomplete if len(batches) <= _SEARCHED_BATCHES else []

    def _stopped(self, where: Words) -> Explanation:
        entry, message = actors.behind(self.execution, "stop"), self.execution.error_message
        by = f" by {entry.actor}" if entry else ""
        through = ", through an execution that invoked it" if entry and "through" in (entry.details or {}) else ""
        reason = "" if message == f"Stopped{by}." else self.because(message)
        return Explanation("stopped", "quiet", say("Stopped{}{}{}{}.", where, by, through, reason))

    def _failed(self, operation: Operation | None, where: Words) -> Explanation:
        execution = self.execution
        if execution.error_type == MISMATCH:
            return self._mismatched()
        if execution.error_type == WORKER_LOST and not (operation and operation.finished):
            return self._lost_its_workers(where)
        if execution.crashes >= limits.CRASHES_WITHOUT_PROGRESS:
            words = say("Failed after {} crashes in a row{}.", execution.crashes, self.error())
            return Explanation("crashed", "bad", words, "Fix what kills it, or raise its timeout, then retry.")
        if operation is None or not operation.finished:
            return Explanation("failed", "bad", say("The handler failed{}{}.", where, self.error()))
        name = self.name_of(operation)
        if short(execution.error_type) == "StepInterruptedError" and operation.type == "STEP":
            advice = "It must run at most once. Find out whether it did its work; Retry then asks what to do."
            words = say("{} was interrupted, and may have had its effect.", name)
            return Explanation("needs_decision", "bad", words, advice)
        how = {"TIMED_OUT": "timed out", "STOPPED": "was stopped"}.get(operation.status, "failed")
        if operation.type == "CALLBACK" and operation.status == "FAILED":
            how = "was rejected"
        tries = f" after {operation.attempt:,} attempts" if operation.attempt > 1 else ""
        return Explanation("failed", "bad", say("{} {}{}{}.", name, how, tries, self.error()))

    def _mismatched(self) -> Explanation:
        message = self.execution.error_message
        if message.startswith(_NOT_DETERMINISTIC):
            summary = f"{_NOT_DETERMINISTIC}."
            remedy = "Move clocks, random values and reads from other systems into steps, then retry."
        else:
            summary = "The code no longer matches this execution."
            remedy = (
                "Roll the code back, or deploy the old code as this version beside the new one, then retry: it "
                "carries on with nothing lost."
            )
        advice = f"Nothing ran or was recorded after the mismatch. {remedy}"
        return Explanation("mismatch", "bad", (message if self.who.sees_data else summary,), advice)

    def _lost_its_workers(self, where: Words) -> Explanation:
        if not self.execution.durable:
            advice = "A plain function is not run again by itself, since it may have done part of its work."
            return Explanation("crashed", "bad", ("Failed because its worker was lost while it ran.",), advice)
        words = say("Failed{} because its worker was lost {} in a row.", where, times(self.execution.lost_workers))
        advice = "It may be what kills them, for example by using all their memory. Fix that, then retry."
        return Explanation("crashed", "bad", words, advice)
