"""One sentence on why an execution is where it is, and what to do about it."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from executions import limits
from executions.engine import clock
from executions.errors import MISMATCH
from executions.formats.durations import roughly, spoken
from executions.formats.error_names import short
from executions.models import Callback, Execution, FunctionVersion, Operation, Process, Status, WaitingFor

_LATE_SECONDS = 5  # a healthy scheduler is never this far behind
_QUOTED_CHARS = 200
_COUNTED_STEPS = 100


class Name(str):
    """A part of the sentence that names something in the user's code."""

    is_name = True


@dataclass(frozen=True)
class Explanation:
    state: str  # a stable word for this case, such as `retrying` or `no_worker`
    tone: Literal["good", "busy", "waiting", "warning", "bad", "quiet"]
    parts: tuple[str, ...]
    advice: str = ""
    operation_id: str = ""  # the operation that it speaks of

    @property
    def text(self) -> str:
        return "".join(f"`{part}`" if isinstance(part, Name) else part for part in self.parts)


def explain(execution: Execution, *, sees_data: bool = True) -> Explanation:
    """Without `sees_data` it quotes no error, neither type nor message."""
    return _Explainer(execution, sees_data, clock.now()).explain()


def _say(template: str, *values: object) -> tuple[str, ...]:
    """Fills each `{}`, keeping the values apart so that a page can mark the names."""
    filling = iter(values)
    parts = (next(filling) if piece == "{}" else piece for piece in re.split(r"(\{\})", template))
    return tuple(part if isinstance(part, str) else f"{part:,}" for part in parts if part != "")


def _quoted(text: str) -> str:
    line = " ".join(text.split()).rstrip(".")
    return line if len(line) <= _QUOTED_CHARS else line[:_QUOTED_CHARS] + "…"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


@dataclass
class _Explainer:
    execution: Execution
    sees_data: bool
    now: datetime

    def explain(self) -> Explanation:
        execution = self.execution
        if execution.ended:
            return replace(self._ended(), operation_id=execution.current_id)
        if execution.scheduler_failures:
            words = _say(
                "The scheduler failed on this execution {}{}; it tries again in {}.",
                _times(execution.scheduler_failures),
                self._aside(execution.scheduler_error),
                self._until(execution.due_at),
            )
            return Explanation("scheduler_error", "bad", words, "The scheduler's log has the traceback.")
        if execution.status == Status.PAUSED:
            return self._paused()
        if self._late(execution.deadline) and not execution.deadline_paused:
            return self._overdue(_say("Its deadline passed {} ago", roughly(self.now - execution.deadline)))
        if execution.token:
            return self._invoked()
        if execution.ready_at and execution.ready_at > self.now:
            return self._backing_off()
        if execution.ready_at or not execution.waiting_for:
            return self._queued()
        return self._suspended()

    # ---- ends

    def _ended(self) -> Explanation:
        execution = self.execution
        took = spoken((execution.ended_at or self.now) - execution.started_at)
        where = _say(" at {}", Name(execution.current_name)) if execution.current_name else ()
        if execution.status == Status.SUCCEEDED:
            retried = f", retried {_times(execution.retries)}" if execution.retries else ""
            return Explanation("succeeded", "good", _say("Succeeded in {}{}.", took, retried))
        advice = "Retry carries on from there; finished steps keep their results."
        if execution.token:
            advice = "It is being killed." if execution.kill else "A step is still running. Its result will be kept."
        if execution.status == Status.STOPPED:
            reason = f": {_quoted(execution.error_message)}" if self.sees_data and execution.error_message else ""
            return Explanation("stopped", "quiet", ("Stopped", *where, f"{reason}."), advice)
        if execution.status == Status.TIMED_OUT:
            words = ("Timed out", *where, f": it passed its deadline after {took}.")
            return Explanation("timed_out", "bad", words, f"{advice} It gets a new deadline.")
        return self._failed(advice)

    def _failed(self, advice: str) -> Explanation:
        execution = self.execution
        if execution.error_type == MISMATCH:
            said = execution.error_message if self.sees_data else "The code no longer matches this execution."
            advice = (
                "Nothing ran or was recorded after the mismatch. Roll the code back, or deploy the old code as this "
                "version beside the new one, then retry: it carries on with nothing lost."
            )
            return Explanation("mismatch", "bad", (said,), advice)
        error = self._error(execution.error_type, execution.error_message)
        if execution.crashes >= limits.CRASHES_WITHOUT_PROGRESS:
            words = _say("Failed after {} crashes in a row{}.", execution.crashes, error)
            return Explanation("crashed", "bad", words, "Fix what kills it, or raise its timeout, then retry.")
        operation = self._current()
        if operation is None or not operation.finished:
            where = _say(" at {}", Name(execution.current_name)) if operation else ()
            return Explanation("failed", "bad", ("The handler failed", *where, f"{error}."), advice)
        if short(execution.error_type) == "StepInterruptedError":
            words = _say("{} was interrupted, and may have had its effect.", Name(execution.current_name))
            advice = "It must run at most once. Find out whether it did its work; Retry then asks what to do."
            return Explanation("needs_decision", "bad", words, advice)
        how = "timed out" if operation.status == "TIMED_OUT" else "failed"
        if operation.type == "CALLBACK" and operation.status == "FAILED":
            how = "was rejected"
        tries = f" after {operation.attempt:,} attempts" if operation.attempt > 1 else ""
        return Explanation("failed", "bad", _say("{} {}{}{}.", Name(execution.current_name), how, tries, error), advice)

    # ---- not suspended

    def _paused(self) -> Explanation:
        execution = self.execution
        since = roughly(self.now - (execution.paused_at or self.now))
        if execution.paused_by_function:
            words = _say("Held for {} because the function {} is paused.", since, Name(execution.function))
            return Explanation("function_paused", "warning", words, "It starts once the function is resumed.")
        reason = f": {_quoted(execution.pause_reason)}" if execution.pause_reason else ""
        deadline = "is paused too" if execution.deadline_paused else f"is in {self._until(execution.deadline)}"
        advice = f"Nothing new starts until it is resumed. Its deadline {deadline}."
        return Explanation("paused", "warning", _say("Paused for {}{}.", since, reason), advice)

    def _invoked(self) -> Explanation:
        execution = self.execution
        if execution.lease_lapsed or (execution.lease_until or self.now) < self.now:
            words = _say("Worker {} has stopped answering", Name(execution.worker))
            if self._late(execution.lease_until) and not self._live(Process.Role.SCHEDULER):
                return self._overdue(words)
            return Explanation("worker_lost", "warning", (*words, "; another takes over in a few seconds."))
        steps = execution.operations.filter(type="STEP", status="STARTED", discarded=False, abandoned=False)
        running = list(steps.defer("result", "error").order_by("sequence")[: _COUNTED_STEPS + 1])
        step = running[0] if running else None
        if execution.status == Status.PAUSING:
            waits = _say("{} is finishing", Name(step.label)) if step else ("the invocation is ending",)
            return Explanation("pausing", "warning", ("Pausing: ", *waits, ", and nothing new starts."))
        if step is None:
            doing = "Replaying or running" if execution.operation_count else "Running"
            since = roughly(self.now - (execution.invoked_at or self.now))
            return Explanation("running", "busy", _say("{} the handler's own code; invoked {} ago.", doing, since))
        others = len(running) - 1
        beside = f" and {others}{'+' * (others == _COUNTED_STEPS)} other step{'s' * (others > 1)}" if others else ""
        attempt = f", attempt {step.attempt + 1:,}" if step.attempt else ""
        since = roughly(self.now - max(step.started_at, execution.invoked_at or step.started_at))
        words = _say("Running {}{}{}, for {}.", Name(step.label), beside, attempt, since)
        return Explanation("running_step", "busy", words, operation_id=step.id)

    def _backing_off(self) -> Explanation:
        execution = self.execution
        until = self._until(execution.ready_at)
        if not execution.crashes:
            return Explanation("interrupted", "waiting", _say("An invocation was cut short; the next is in {}.", until))
        aside = self._aside(short(execution.error_type))
        words = _say("It crashed {} in a row{}; next invocation in {}.", _times(execution.crashes), aside, until)
        advice = f"It fails after {limits.CRASHES_WITHOUT_PROGRESS} crashes without progress."
        return Explanation("crash_backoff", "warning", words, advice)

    def _queued(self) -> Explanation:
        execution = self.execution
        since = roughly(self.now - (execution.ready_at or self.now))
        workers = self._live(Process.Role.WORKER)
        if not workers:
            advice = "Start one with “durable-admin worker”. It then carries on by itself."
            return Explanation("no_worker", "bad", _say("Ready for {}, but no worker is alive.", since), advice)
        able = [worker for worker in workers if f"{execution.function}:{execution.version}" in worker.functions]
        if not able:
            words = _say("No worker has version {} of {}.", execution.version, Name(execution.function))
            advice = "Deploy a worker with that version, or stop this execution and retry it on another."
            return Explanation("no_version", "bad", words, advice)
        declared = FunctionVersion.objects.filter(function=execution.function, version=execution.version)
        limit = declared.values_list("max_concurrency", flat=True).first()
        if limit and Execution.objects.filter(function=execution.function, token__isnull=False).count() >= limit:
            words = _say("Queued for {}: {} is at its concurrency limit of {}.", since, Name(execution.function), limit)
            return Explanation("concurrency_limit", "waiting", words)
        if all(worker.busy >= worker.concurrency for worker in able):
            words = _say("Queued for {}: every worker that has this function is busy.", since)
            return Explanation("workers_busy", "waiting", words, "Add a worker, or raise its --concurrency.")
        return Explanation("queued", "busy", _say("Queued for {}; a worker takes it next.", since))

    # ---- suspended

    def _suspended(self) -> Explanation:
        execution, operation = self.execution, self._current()
        name = Name(execution.current_name)
        if operation is None:
            found = Explanation("waiting", "waiting", _say("Waiting for {}.", name))
        elif self._late(operation.due_at):
            found = self._overdue(_say("{} was due {} ago", name, roughly(self.now - (operation.due_at or self.now))))
        elif execution.waiting_for == WaitingFor.CALLBACK:
            found = self._awaiting_answer(operation, name)
        elif execution.waiting_for == WaitingFor.INVOKE:
            found = self._awaiting_child(operation, name)
        else:
            found = self._sleeping(operation, name)
        return replace(found, operation_id=execution.current_id)

    def _sleeping(self, operation: Operation, name: Name) -> Explanation:
        until, times = self._until(operation.due_at), _times(operation.attempt)
        if self.execution.waiting_for == WaitingFor.RETRY:
            words = _say(
                "{} failed {}{}; next try in {}.", name, times, self._aside(short(self.execution.error_type)), until
            )
            found = Explanation("retrying", "warning", words)
        elif operation.type == "STEP":
            words = _say("{} has checked its condition {}; next check in {}.", name, times, until)
            found = Explanation("polling", "waiting", words)
        else:
            what = _say("in {}", name) if operation.name else (spoken(operation.option("seconds") or 0),)
            found = Explanation("waiting", "waiting", ("Waiting ", *what, f"; it goes on in {until}."))
        if operation.due_at and operation.due_at > self.execution.deadline and not self.execution.deadline_paused:
            advice = f"Its deadline comes first, in {self._until(self.execution.deadline)}. Extend it, or wake it now."
            return replace(found, tone="warning", advice=advice)
        return found

    def _awaiting_answer(self, operation: Operation, name: Name) -> Explanation:
        deadline = self.execution.deadline
        closes = "it times out" if operation.due_at and operation.due_at <= deadline else "the execution's deadline is"
        group = Callback.objects.filter(id=operation.callback_id).values_list("group", flat=True).first()
        words = _say(
            "Waiting {} for an answer to {}{}; {} in {}.",
            roughly(self.now - operation.started_at),
            name,
            f" from the group {group}" if group else "",
            closes,
            self._until(min(operation.due_at or deadline, deadline)),
        )
        return Explanation("waiting_for_callback", "waiting", words)

    def _awaiting_child(self, operation: Operation, name: Name) -> Explanation:
        since, function = roughly(self.now - operation.started_at), operation.option("function")
        through = _say(", invoked as {}", name) if name != function else ()
        words = (*_say("Waiting {} for the function {}", since, Name(function)), *through, ".")
        return Explanation("waiting_for_invoke", "waiting", words)

    def _overdue(self, what: tuple[str, ...]) -> Explanation:
        if self._live(Process.Role.SCHEDULER):
            return Explanation("scheduler_behind", "warning", (*what, "; the scheduler is behind."))
        advice = "Start one with “durable-admin scheduler”. It then carries on by itself."
        return Explanation("no_scheduler", "bad", (*what, ", but no scheduler is alive."), advice)

    # ---- pieces

    def _current(self) -> Operation | None:
        return self.execution.operations.filter(id=self.execution.current_id).defer("result", "error").first()

    def _live(self, role: str) -> list[Process]:
        return list(Process.objects.live(self.now).filter(role=role))

    def _late(self, moment: datetime | None) -> bool:
        return moment is not None and (self.now - moment).total_seconds() > _LATE_SECONDS

    def _until(self, moment: datetime | None) -> str:
        return roughly((moment or self.now) - self.now)

    def _aside(self, error: str) -> str:
        return f" ({_quoted(error)})" if self.sees_data and error else ""

    def _error(self, kind: str, message: str) -> str:
        return self._aside(short(kind)) + (f": {_quoted(message)}" if self.sees_data and message else "")
