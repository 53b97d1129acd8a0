"""What only the history knows: each attempt of a step, and each invocation of the handler."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Q, Subquery

from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH, ErrorObject
from executions.models import Event, Execution, Operation, Status

_MOST_EVENTS = 400
_MOST_INVOCATIONS = 100
_RAN_NO_CODE = ("Runtime.ImportModuleError", "Runtime.NoSandbox", "Runtime.Unreachable")


@dataclass
class Attempt:
    started_at: datetime
    ended_at: datetime | None = None
    # Or SUCCEEDED, FAILED, CRASHED with its invocation, or INTERRUPTED: by a neighbour, or by the next attempt.
    outcome: str = "STARTED"
    number: int | None = None
    error: ErrorObject | None = None
    delay: int | None = None  # seconds until the next, if its retry strategy asked for one
    by_hand: bool = False
    retried_at: datetime | None = None  # on the first attempt after an operator's retry
    crash_before: datetime | None = None  # on the first attempt: when an invocation last crashed before it

    @property
    def took(self) -> timedelta | None:
        reported = self.outcome in ("SUCCEEDED", "FAILED") and not self.by_hand
        return self.ended_at - self.started_at if reported and self.ended_at else None


def of_steps(execution: Execution, steps: Collection[Operation], *, errors: bool = False) -> dict[str, list[Attempt]]:
    """Oldest first, those from before a retry included. Of very many, only the latest."""
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    eventful = {step.id: step for step in steps if execution.retries or _tried_again(step)}
    events = execution.events.filter(operation_id__in=eventful).defer("payload", *() if errors else ("error",))
    # No index finds a step's events, but knowing how many there are lets the search stop at the first of them.
    expected = sum(2 * step.attempt + (step.status == "STARTED") for step in eventful.values())
    most = _MOST_EVENTS if execution.retries else min(expected, _MOST_EVENTS)
    for event in reversed(events.order_by("-number")[:most]):
        _follow(attempts[event.operation_id], event, errors)
    for step in steps:
        _catch_up(attempts[step.id], step)
    uneventful = execution.invocations == 1 and (execution.token or execution.status == Status.SUCCEEDED)
    if steps and not uneventful:
        crashes, retries = _crashes_and_retries(execution)
        for step in steps:
            _mark_retries(attempts[step.id], retries)
            # An at-most-once step does not run again: the next invocation records it as failed.
            if crashes and not step.at_most_once:
                attempts[step.id] = [part for attempt in attempts[step.id] for part in _split(attempt, crashes)]
                for first in attempts[step.id][:1]:
                    in_code = (crash.at for crash in crashes if crash.error.get("ErrorType") not in _RAN_NO_CODE)
                    first.crash_before = max((at for at in in_code if at <= first.started_at), default=None)
    return attempts


def may_have_run_unrecorded(execution: Execution, step: Operation, tried: list[Attempt]) -> bool:
    """A step begins before its start is recorded, so one that comes first after a crash may have been its cause."""
    if not tried or tried[0].crash_before is None:
        return False
    between = execution.operations.filter(ended_at__gt=tried[0].crash_before, ended_at__lte=tried[0].started_at)
    return not between.exclude(id=step.id).exists()


@dataclass
class _Crash:
    at: datetime
    error: ErrorObject
    resumed_at: datetime | None  # when the next invocation began, unless an operator's retry came first


def _crashes_and_retries(execution: Execution) -> tuple[list[_Crash], list[datetime]]:
    events = execution.events.filter(operation_id="").defer("payload")
    following = events.filter(type="InvocationCompleted", number__gt=OuterRef("number")).order_by("number")
    wanted = events.filter(Q(type="InvocationCompleted", error__isnull=False) | Q(type="ExecutionResumed"))
    latest: Any = wanted.annotate(following=Subquery(following.values("details")[:1])).order_by("-number")
    crashes: list[_Crash] = []
    retries = []
    for event in reversed(latest[:_MOST_EVENTS]):
        if event.error is not None:
            began = datetime.fromtimestamp(event.following["StartTimestamp"], UTC) if event.following else None
            began = began or execution.invoked_at
            crashes.append(_Crash(event.at, event.error, began if began and began >= event.at else None))
        elif "retry" in (event.details or {}):
            retries.append(event.at)
            if crashes and crashes[-1].resumed_at and crashes[-1].resumed_at >= event.at:
                crashes[-1].resumed_at = None
    return crashes, retries


def _mark_retries(attempts: list[Attempt], retries: list[datetime]) -> None:
    for earlier, attempt in pairwise(attempts):
        between = [moment for moment in retries if earlier.started_at < moment <= attempt.started_at]
        attempt.retried_at = max(between, default=None)


def _split(attempt: Attempt, crashes: list[_Crash]) -> Iterator[Attempt]:
    """A step that runs again after a crash records no new start, so the history has one attempt for all its runs."""
    for crash in crashes:
        if crash.at < attempt.started_at or (attempt.ended_at and crash.at >= attempt.ended_at):
            continue
        if (cause := crash.error.get("ErrorType")) not in _RAN_NO_CODE:
            outcome = "INTERRUPTED" if cause in (SHARED_CRASH, NEIGHBOUR_KILLED) else "CRASHED"
            yield Attempt(attempt.started_at, crash.at, outcome, error=crash.error, retried_at=attempt.retried_at)
            attempt = replace(attempt, retried_at=None)
        if crash.resumed_at is None:
            return
        attempt = replace(attempt, started_at=crash.resumed_at)
    yield attempt


def _tried_again(step: Operation) -> bool:
    return step.attempt > step.finished


def _follow(attempts: list[Attempt], event: Event, errors: bool) -> None:
    details = event.details or {}
    running = attempts[-1] if attempts and attempts[-1].outcome == "STARTED" else None
    if running and (event.type == "StepStarted" or details.get("by_hand")):
        running.outcome, running.ended_at, running = "INTERRUPTED", event.at, None
    if running is None:
        attempts.append(running := Attempt(event.at))
    if event.type != "StepStarted":
        retry = details.get("RetryDetails", {})
        running.outcome, running.ended_at = "SUCCEEDED" if event.type == "StepSucceeded" else "FAILED", event.at
        running.number, running.delay = retry.get("CurrentAttempt"), retry.get("NextAttemptDelaySeconds")
        running.error, running.by_hand = event.error if errors else None, details.get("by_hand", False)


def _catch_up(attempts: list[Attempt], step: Operation) -> None:
    """The row alone tells of a single attempt, and of a result that came after a stop, which the history lacks."""
    if not attempts:
        if step.is_queued:
            return
        # The row of a step that waited for its limit dates from the beginning of that wait.
        attempts.append(Attempt(step.started_at + timedelta(seconds=step.option("waited") or 0)))
    last = attempts[-1]
    if last.outcome == "STARTED" and step.is_queued:
        last.outcome, last.ended_at = "INTERRUPTED", datetime.fromtimestamp(step.option("queued"), UTC)
    elif last.outcome == "STARTED" and step.status != "STARTED":
        last.outcome = "FAILED" if step.error is not None else "SUCCEEDED"
        last.ended_at, last.number, last.error = step.ended_at or last.started_at, step.attempt, step.error
    elif last.outcome == "STARTED":
        last.number = step.attempt + 1


@dataclass(frozen=True)
class Invocation:
    number: int
    started_at: datetime
    ended_at: datetime | None
    error: ErrorObject | None = None  # it crashed, or was cut short


@dataclass(frozen=True)
class Lane:
    invocations: list[Invocation]
    retries: list[datetime]  # when an operator retried the execution
    pauses: list[tuple[datetime, datetime | None]]


def lane(execution: Execution, until: datetime | None = None) -> Lane:
    """The latest invocations, or with `until` the latest that had ended by then."""
    kinds = ("InvocationCompleted", "ExecutionPaused", "ExecutionResumed")
    events = execution.events.filter(operation_id="", type__in=kinds).defer("payload")
    if until:
        events = events.filter(at__lte=until)
    found = _lane(execution, reversed(events.order_by("-number")[:_MOST_INVOCATIONS]))
    if execution.token and execution.invoked_at:
        found.invocations.append(Invocation(execution.invocations, execution.invoked_at, None))
    elif execution.invoked_at and not until and all(row.number != execution.invocations for row in found.invocations):
        # One that the execution's end cut across leaves no event.
        found.invocations.append(Invocation(execution.invocations, execution.invoked_at, execution.ended_at))
    return found


def _lane(execution: Execution, events: Iterable[Event]) -> Lane:
    found = Lane([], [], [])
    for event in events:
        details = event.details or {}
        if event.type == "InvocationCompleted":
            number = (UUID(details["RequestId"]).int ^ execution.id.int) >> 32  # undoes Execution.request_id
            started_at = datetime.fromtimestamp(details["StartTimestamp"], UTC)
            found.invocations.append(Invocation(number, started_at, event.at, event.error))
        elif event.type == "ExecutionPaused":
            found.pauses.append((event.at, None))
        else:
            if found.pauses and found.pauses[-1][1] is None:
                found.pauses[-1] = (found.pauses[-1][0], event.at)
            if "retry" in details:
                found.retries.append(event.at)
    return found
