"""What a job can do to each of its executions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Q

from executions.auth.principal import Permission, Principal
from executions.engine.retry import Request
from executions.errors import Invalid
from executions.models import ENDED, RETRYABLE, Status
from executions.services import actions


@dataclass(frozen=True)
class Action:
    act: Callable[..., object]
    applies_to: Q
    options: tuple[str, ...] = ()
    permission: Permission = Permission.OPERATE
    rate: float | None = None  # a second, unless the job says otherwise; those that set work going have one


def _retry(who: Principal, execution_id: UUID, reason: str, *, version: str | None = None) -> None:
    actions.retry(who, execution_id, reason, Request(version=version))


_LIVE = Q(status__in=sorted(set(Status.values) - ENDED))
ACTIONS = {
    "stop": Action(actions.stop, _LIVE, ("kill", "children")),
    "retry": Action(_retry, Q(status__in=sorted(RETRYABLE)), ("version",), rate=5),
    "pause": Action(actions.pause, Q(status=Status.RUNNING), ("pause_deadline",)),
    "resume": Action(actions.resume, Q(status__in=[Status.PAUSING, Status.PAUSED]), rate=10),
    "wake": Action(actions.wake, _LIVE, ("only_retries",), rate=5),
    "mark_handled": Action(actions.mark_handled, ~Q(status=Status.SUCCEEDED) & Q(handled_at=None)),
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
