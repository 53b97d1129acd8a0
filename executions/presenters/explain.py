"""One sentence on why an execution is where it is, and what to do about it."""

from dataclasses import replace
from datetime import datetime

from django.db.models import Q

from executions import limits
from executions.auth.principal import Principal
from executions.database import clock
from executions.engine.ending import WORKER_LOST
from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH
from executions.formats.durations import spoken
from executions.formats.error_names import short
from executions.models import Callback, Execution, FunctionVersion, Operation, Process, Status, WaitingFor
from executions.models.operation import UNFINISHED
from executions.presenters import explain_limit, explain_undo, held_back
from executions.presenters.explain_ended import Ended
from executions.presenters.sentences import Explainer, Explanation, Name, Tone, Words, say, times
from executions.queries import actors

_LATE_SECONDS = 5  # a healthy scheduler is never this far behind
_COUNTED_STEPS = 100
_NOT_IMPORTED = "Runtime.ImportModuleError"


def explain(execution: Execution, who: Principal) -> Explanation:
    explainer = (Ended if execution.ended else _Live)(execution, who, clock.now())
    found = explainer.explain()
    if not execution.ending_as:
        return found
    return (explain_undo.after_undoing if execution.ended else explain_undo.while_undoing)(explainer, found)


class _Live(Explainer):
    def explain(self) -> Explanation:
        execution = self.execution
        if execution.scheduler_failures:
            words = say(
                "The scheduler failed on this execution {}{}; it tries again in {}.",
                times(execution.scheduler_failures),
                self.aside(execution.scheduler_error),
                self.until(execution.due_at),
            )
            return Explanation("scheduler_error", "bad", words, "The scheduler's log has the traceback.")
        if execution.status == Status.PAUSED:
            return self._paused()
        if execution.held_back:
            if execution.start_at and not execution.queued_for_slot and self._late(execution.start_at):
                return self._overdue(say("It was to start {} ago", self.since(execution.start_at)))
            return held_back.explain(self)
        if self._late(execution.deadline) and not execution.deadline_paused:
            return self._overdue(say("Its deadline passed {} ago", self.since(execution.deadline)))
        if execution.token:
            return self._invoked()
        if execution.ready_at and execution.ready_at > self.now:
            return self._recovering(f"next invocation in {self.until(execution.ready_at)}")
        if execution.ready_at or not execution.waiting_for:
            queued = self._queued()
            if execution.waiting_for == WaitingFor.RECOVERY and queued.tone != "bad":
                return self._recovering("it is queued for another invocation")
            return queued
        return self._suspended()

    # ---- not suspended

    def _paused(self) -> Explanation:
        execution, since = self.execution, self.since(self.execution.paused_at)
        if execution.paused_by_function:
            words = say("Held for {} because the function {} is paused.", since, Name(execution.function))
            return Explanation("function_paused", "warning", words, "It starts once the function is resumed.")
        by = f" by {entry.actor}" if (entry := actors.behind(execution, "pause")) else ""
        deadline = "is paused too" if execution.deadline_paused else f"is in {self.until(execution.deadline)}"
        advice = f"Nothing new starts until it is resumed. Its deadline {deadline}."
        words = say("Paused for {}{}{}.", since, by, self.because(execution.pause_reason))
        return Explanation("paused", "warning", words, advice)

    def _invoked(self) -> Explanation:
        execution = self.execution
        if execution.lease_lapsed or (execution.lease_until or self.now) < self.now:
            words = say("Worker {} has stopped answering", Name(execution.worker))
            if self._late(execution.lease_until) and not self._live(Process.Role.SCHEDULER):
                return self._overdue(words)
            after = "another takes over" if execution.durable else "unless it recovers, this execution fails"
            return Explanation("worker_lost", "warning", say("{}; {} in a few seconds.", words, after))
        steps = execution.operations.filter(type="STEP", status="STARTED", discarded=False, abandoned=False)
        running = list(steps.defer("result", "error").order_by("sequence")[: _COUNTED_STEPS + 1])
        step = running[0] if running else None
        if execution.status == Status.PAUSING:
            waits = say("{} is finishing", Name(step.label)) if step else "the invocation is ending"
            return Explanation("pausing", "warning", say("Pausing: {}, and nothing new starts.", waits))
        if step is None and execution.waiting_for:  # it waits in place
            return self._suspended()
        if step is None and (invoke := self._open_invoke()):
            return replace(self._awaiting_child(invoke, self.name_of(invoke)), operation_id=invoke.id)
        if step is None:
            doing = "Replaying or running" if execution.operation_count else "Running"
            words = say("{} the handler's own code; invoked {} ago.", doing, self.since(execution.invoked_at))
            return Explanation("running", "busy", words)
        others = len(running) - 1
        beside = f" and {others}{'+' * (others == _COUNTED_STEPS)} other step{'s' * (others > 1)}" if others else ""
        attempt = f", attempt {step.attempt + 1:,}" if step.attempt else ""
        since = self.since(max(step.started_at, execution.invoked_at or step.started_at))
        words = say("Running {}{}{}, for {}.", Name(step.label), beside, attempt, since)
        return Explanation("running_step", "busy", words, operation_id=step.id)

    def _open_invoke(self) -> Operation | None:
        """One that the invocation may be waiting for in place."""
        rows = self.execution.operations.filter(
            type="CHAINED_INVOKE", status="STARTED", discarded=False, abandoned=False
        )
        invoke = self.operation(rows.order_by("sequence").values_list("id", flat=True).first() or "")
        return invoke if invoke and invoke.option("at_once") else None

    def _recovering(self, then: str) -> Explanation:
        """Its last invocation was cut short."""
        execution = self.execution
        if execution.error_type == _NOT_IMPORTED:
            words = say("Its code could not be imported{}; {}.", self.because(execution.error_message), then)
            advice = "Deploy code that imports, and it carries on by itself. It keeps trying until its deadline."
            return Explanation("import_error", "bad", words, advice)
        if execution.error_type == WORKER_LOST:
            if execution.lost_workers >= limits.LOST_WORKERS_BEFORE_RUNNING_ALONE:
                then = "it waits for an idle worker, to run there alone"
            words = say("Its worker was lost {}; {}.", times(max(1, execution.lost_workers)), then)
            advice = "Finished steps keep their results. If it keeps losing workers without progress, it fails."
            return Explanation("worker_lost", "warning", words, advice)
        if execution.error_type == SHARED_CRASH:
            words = say("The sandbox that it shared with other invocations crashed; {}.", then)
            advice = "It continues in a process of its own. That crash does not count against it."
            return Explanation("interrupted", "waiting", words, advice)
        if execution.error_type == NEIGHBOUR_KILLED:
            words = say("Its shared sandbox was killed to end another invocation; {}.", then)
            return Explanation("interrupted", "waiting", words)
        aside = self.aside(short(execution.error_type))
        if not execution.crashes:
            return Explanation("interrupted", "waiting", say("An invocation was cut short{}; {}.", aside, then))
        words = say("It crashed {} in a row{}; {}.", times(execution.crashes), aside, then)
        advice = f"It fails after {limits.CRASHES_WITHOUT_PROGRESS} crashes without progress."
        return Explanation("crash_backoff", "warning", words, advice)

    def _queued(self) -> Explanation:
        execution, since = self.execution, self.since(self.execution.ready_at)
        workers = self._live(Process.Role.WORKER)
        if not workers:
            advice = "Start one with “durable-admin worker”. It then carries on by itself."
            return Explanation("no_worker", "bad", say("Ready for {}, but no worker is alive.", since), advice)
        able = [worker for worker in workers if f"{execution.function}:{execution.version}" in worker.functions]
        if not able:
            words = say("No worker has version {} of {}.", execution.version, Name(execution.function))
            advice = "Deploy a worker with that version, or stop this execution and retry it on another."
            return Explanation("no_version", "bad", words, advice)
        declared = FunctionVersion.objects.filter(function=execution.function, version=execution.version)
        limit = declared.values_list("max_concurrency", flat=True).first()
        if limit and Execution.objects.filter(function=execution.function, token__isnull=False).count() >= limit:
            words = say("Queued for {}: {} is at its concurrency limit of {}.", since, Name(execution.function), limit)
            return Explanation("concurrency_limit", "waiting", words)
        if all(worker.limited_by or worker.busy >= worker.concurrency for worker in able):
            words = say("Queued for {}: every worker that has this function is busy.", since)
            advice = "Add a worker. The overview shows what limits each one."
            return Explanation("workers_busy", "waiting", words, advice)
        return Explanation("queued", "busy", say("Queued for {}; a worker takes it next.", since))

    # ---- suspended

    def _suspended(self) -> Explanation:
        execution, operation = self.execution, self.operation(self.execution.current_id)
        if operation is None:
            return Explanation("waiting", "waiting", ("Waiting.",))
        name = self.name_of(operation)
        if self._late(operation.due_at):
            found = self._overdue(say("{} was due {} ago", name, self.since(operation.due_at)))
        elif execution.waiting_for == WaitingFor.LIMIT:
            found = explain_limit.waiting(self, operation, name)
        elif execution.waiting_for == WaitingFor.SIGNAL:
            found = self._awaiting_signal(operation)
        elif execution.waiting_for == WaitingFor.CALLBACK:
            found = self._awaiting_answer(operation, name)
        elif execution.waiting_for == WaitingFor.INVOKE:
            found = self._awaiting_child(operation, name)
        else:
            found = self._sleeping(operation, name)
        return replace(found, operation_id=operation.id)

    def _sleeping(self, operation: Operation, name: Words) -> Explanation:
        execution, until, count = self.execution, self.until(operation.due_at), times(operation.attempt)
        if execution.waiting_for == WaitingFor.RETRY:
            state, then = "retrying", "next try"
            words = say("{} failed {}{}", name, count, self.aside(short(execution.error_type)))
        elif operation.type == "STEP":
            state, then, words = "polling", "next check", say("{} has checked its condition {}", name, count)
        else:
            what = say("in {}", name) if operation.name else spoken(operation.option("seconds") or 0)
            state, then, words = "waiting", "it goes on", say("Waiting {}", what)
        if execution.deadline_paused or not operation.due_at or operation.due_at <= execution.deadline:
            tone: Tone = "warning" if state == "retrying" else "waiting"
            return Explanation(state, tone, say("{}; {} in {}.", words, then, until))
        words = say(
            "{}; it {} time out first, in {}, as {} is {} away.",
            words,
            "may" if self._can_move_before_deadline() else "will",
            self.until(execution.deadline),
            "the wait's end" if state == "waiting" else f"the {then}",
            until,
        )
        return Explanation(state, "warning", words, "Its deadline comes first. Extend it, or wake it now.")

    def _can_move_before_deadline(self) -> bool:
        waiting = self.execution.operations.filter(status__in=UNFINISHED, discarded=False, abandoned=False)
        late = Q(due_at__gt=self.execution.deadline) & ~Q(type="CALLBACK")
        return waiting.exclude(type="CONTEXT").exclude(late).exists()

    def _awaiting_answer(self, operation: Operation, name: Words) -> Explanation:
        deadline = self.execution.deadline
        closes = "it times out" if operation.due_at and operation.due_at <= deadline else "the execution's deadline is"
        group = Callback.objects.filter(id=operation.callback_id).values_list("group", flat=True).first()
        words = say(
            "Waiting {} for an answer to {}{}; {} in {}.",
            self.since(operation.started_at),
            name,
            f" from the group {group}" if group else "",
            closes,
            self.until(min(operation.due_at or deadline, deadline)),
        )
        return Explanation("waiting_for_callback", "waiting", words)

    def _awaiting_signal(self, operation: Operation) -> Explanation:
        deadline, signals = self.execution.deadline, operation.option("signals")
        closes = "the wait ends" if operation.due_at and operation.due_at <= deadline else "the execution's deadline is"
        words = say(
            "Waiting {} for the signal {}; {} in {}.",
            self.since(operation.started_at),
            say(" or ".join(["{}"] * len(signals)), *map(Name, signals)),
            closes,
            self.until(min(operation.due_at or deadline, deadline)),
        )
        return Explanation("waiting_for_signal", "waiting", words)

    def _awaiting_child(self, operation: Operation, name: Words) -> Explanation:
        function = operation.option("function")
        child = say("the function {}", Name(function)) if function else "a function that you may not see"
        through = say(", invoked as {}", name) if operation.name not in ("", function) else ()
        words = say("Waiting {} for {}{}.", self.since(operation.started_at), child, through)
        return Explanation("waiting_for_invoke", "waiting", words)

    def _overdue(self, what: Words) -> Explanation:
        if self._live(Process.Role.SCHEDULER):
            return Explanation("scheduler_behind", "warning", (*what, "; the scheduler is behind."))
        advice = "Start one with “durable-admin scheduler”. It then carries on by itself."
        return Explanation("no_scheduler", "bad", (*what, ", but no scheduler is alive."), advice)

    def _live(self, role: str) -> list[Process]:
        return list(Process.objects.live(self.now).filter(role=role))

    def _late(self, moment: datetime | None) -> bool:
        return moment is not None and (self.now - moment).total_seconds() > _LATE_SECONDS
