"""What a job can do to each of its executions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from executions.auth.principal import Permission, Principal
from executions.engine.retrying.retry import Request
from executions.errors import CANCELLED, Conflict, Invalid
from executions.models import ENDED, RETRYABLE, Execution, Operation, Status
from executions.models.job import Job
from executions.services import actions


@dataclass(frozen=True)
class Action:
    run: Callable[..., object]
    applies_to: Q
    options: tuple[str, ...] = ()
    permission: Permission = Permission.OPERATE
    rate: float | None = None  # a second, unless the job says otherwise; those that set work going have one
    # Executions that it still applies to by status, but no longer for the reason that they were selected for.
    moved_on: Callable[[Job], Q] | None = None
    moved_on_text: str = ""  # completes "It has … since it was selected."
    frees_slots: bool = False  # of concurrency keys


def _retry(who: Principal, execution_id: UUID, reason: str, *, version: str | None = None) -> None:
    # These are listed among the failures, where a retry of all that failed must not bring them back to life.
    if Execution.objects.filter(id=execution_id, error_type=CANCELLED, failed_undos__gt=0).exists():
        raise Conflict("It was cancelled, and only an undo failed. Retry its undos, or retry it from its own page.")
    actions.retry(who, execution_id, reason, Request(version=version))


def _retry_undos(who: Principal, execution_id: UUID, reason: str) -> None:
    actions.retry(who, execution_id, reason, Request(only_undos=True))


def _in_a_later_wait(job: Job) -> Q:
    sleeping = Q(status="PENDING")
    # A draft has no options yet. Whatever it is given, the check is made again at each execution's turn.
    if job.started_at and not job.options.get("only_retries"):
        sleeping |= Q(type="WAIT", status="STARTED")
    later = Operation.objects.filter(execution_id=OuterRef("id"), started_at__gt=job.created_at)
    return Q(Exists(later.filter(sleeping, abandoned=False, discarded=False)))


_LIVE = Q(status__in=sorted(set(Status.values) - ENDED))
ACTIONS = {
    "stop": Action(actions.stop, _LIVE, ("kill", "children"), frees_slots=True),
    "retry": Action(
        _retry,
        Q(status__in=sorted(RETRYABLE)),
        ("version",),
        rate=5,
        moved_on=lambda job: Q(handled_at__gt=job.created_at),
        moved_on_text="been marked as handled",
    ),
    "cancel": Action(actions.cancel, _LIVE & Q(ending_as=""), rate=10, frees_slots=True),
    "retry_undos": Action(_retry_undos, Q(status__in=sorted(RETRYABLE), failed_undos__gt=0), rate=5),
    "pause": Action(actions.pause, Q(status=Status.RUNNING), ("pause_deadline",)),
    "resume": Action(
        actions.resume,
        Q(status__in=[Status.PAUSING, Status.PAUSED]),
        rate=10,
        moved_on=lambda job: Q(paused_at__gt=job.created_at),
        moved_on_text="been paused again",
    ),
    "wake": Action(
        actions.wake,
        _LIVE,
        ("only_retries",),
        rate=5,
        moved_on=_in_a_later_wait,
        moved_on_text="gone on to another wait or step",
    ),
    "mark_handled": Action(
        actions.mark_handled,
        ~Q(status=Status.SUCCEEDED) & Q(handled_at=None),
        moved_on=lambda job: Q(ended_at__gt=job.created_at),
        moved_on_text="ended",
    ),
    "delete": Action(actions.delete, Q(status__in=sorted(ENDED), on_hold=False), permission=Permission.ADMINISTER),
}


def named(name: str) -> Action:
    if name not in ACTIONS:
        raise Invalid(f"The action must be one of {', '.join(ACTIONS)}, not {name[:40]!r}.")
    return ACTIONS[name]


def checked_options(name: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those that are set. One that is false or empty is the same as one left out."""
    given = {option: value for option, value in (options or {}).items() if value}
    for option in given:
        if option not in ACTIONS[name].options:
            raise Invalid(f"A {name} job has no option {option!r}.")
    return given
