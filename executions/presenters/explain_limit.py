"""Why a step waits for its limit, and how many are ahead of it."""

from collections.abc import Collection
from datetime import UTC, datetime

from executions.models import Execution, Operation, Process
from executions.models.step_limit import LimitQueue, StepLimit
from executions.presenters.sentences import Explainer, Explanation, Name, Words, say
from executions.queries import step_limits
from executions.queries.search import OVERDUE_AFTER

_NEXT, _CALLED = "next in line", "its turn has come"


def queued_since(step: Operation) -> datetime:
    return datetime.fromtimestamp(step.option("queued"), UTC)


def places(
    execution: Execution, operations: Collection[Operation], functions: Collection[str] | None
) -> dict[str, str]:
    """In a few words, where each of these that waits for a limit stands. `functions` are those that the reader sees."""
    steps = [step for step in operations if step.is_queued and step.open and not execution.ended]
    ahead = step_limits.ahead_of(execution, steps, functions) if steps else {}
    return {step_id: _place(count, sees_all=functions is None) for step_id, count in ahead.items()}


def _place(ahead: int, *, sees_all: bool) -> str:
    if not sees_all:
        return f"{ahead:,} ahead of it in the functions that you can see"
    if ahead >= step_limits.MOST_AHEAD:
        return f"at least {ahead:,} ahead of it"
    return f"{ahead:,} ahead of it" if ahead else _NEXT


def waiting(explainer: Explainer, step: Operation, name: Words) -> Explanation:
    if not step.is_queued:  # it has begun since the execution was read
        return Explanation("running_step", "busy", say("Running {}.", name))
    limit, key = StepLimit.objects.get(name=step.option("limit")), step.option("limit_key")
    share = (say(" for {}", Name(key[:60])) if explainer.who.sees_data else " for its key") if key else ""
    place = places(explainer.execution, [step], explainer.who.functions).get(step.id, _CALLED)
    words = say(
        "{} has waited {} for the limit {}, which allows {}{}; {}.",
        name,
        explainer.since(queued_since(step)),
        Name(limit.name),
        str(limit.in_force),
        share,
        place,
    )
    if limit.in_force.concurrency == 0:
        return Explanation("waiting_for_limit", "warning", words, "Nothing begins until an admin raises the limit.")
    if _is_late(limit, explainer) and not Process.objects.live(explainer.now).filter(role=Process.Role.SCHEDULER):
        advice = "No scheduler is alive to call it. Start one with “durable-admin scheduler”."
        return Explanation("no_scheduler", "bad", words, advice)
    advice = "A higher priority would move it forward." if place not in (_NEXT, _CALLED) else ""
    return Explanation("waiting_for_limit", "waiting", words, advice)


def _is_late(limit: StepLimit, explainer: Explainer) -> bool:
    due_by = (explainer.now - OVERDUE_AFTER).timestamp()
    return LimitQueue.objects.filter(name=limit.name, has_waiters=True, due_at__lt=due_by).exists()
