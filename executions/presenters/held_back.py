"""What to say of an execution that waits for its `start_at`, or for a slot of its concurrency key."""

from collections.abc import Iterator
from datetime import datetime

from executions.formats.durations import spoken
from executions.models import Execution, FunctionVersion, WaitingFor
from executions.presenters.sentences import Explainer, Explanation, Name, say
from executions.queries import key_queues
from executions.queries.overview import COUNT_CAP


def explain(explainer: Explainer) -> Explanation:
    execution = explainer.execution
    if execution.queued_for_slot:
        return _queued(explainer)
    words = say("Its start is delayed; it begins in {}.", explainer.until(execution.start_at))
    return Explanation("delayed", "waiting", words, "Its deadline counts from then. Wake it to start it now.")


def _queued(explainer: Explainer) -> Explanation:
    execution = explainer.execution
    versions = FunctionVersion.objects.select_related("function")
    version = versions.get(function=execution.function, version=execution.version)
    holders = key_queues.holders_of(execution.concurrency_digest)
    ahead, in_use = key_queues.ahead_of(execution) or 0, holders.count()
    key = (
        say("the concurrency key {}", Name(execution.concurrency_key))
        if explainer.who.sees_data
        else "its concurrency key"
    )
    if version.function.paused_at:
        cause = say("the function {} is paused", Name(execution.function))
    elif version.max_per_key is None or in_use < version.max_per_key:
        cause = say("{} has a free slot", key)
    elif in_use == 1 and (holder := holders.first()):
        state = "is paused and " if holder.paused_at else "is finishing a step and " if holder.ended else ""
        # Its name would tell that the two have the same value in their inputs.
        name = Name(holder.name) if explainer.who.sees_data else "another execution"
        cause = say("{} {}holds the only slot of {}", name, state, key)
    else:
        cause = say("{} has {} executions under way, and its limit is {}", key, in_use, version.max_per_key)
    words = say("Queued for {}: {}. {}.", explainer.since(execution.queued_at), cause, _place(ahead).capitalize())
    advice = "Its deadline is not running yet." + (" A higher priority moves it forward." if ahead else "")
    return Explanation("queued_for_key", "waiting", words, advice)


def _place(ahead: int) -> str:
    if ahead > COUNT_CAP:
        return f"more than {COUNT_CAP:,} are ahead of it"
    return {0: "it is next", 1: "1 is ahead of it"}.get(ahead, f"{ahead:,} are ahead of it")


def note(execution: Execution) -> str:
    """For the timeline's row of invocations: why the next one is held back."""
    if not execution.held_back or execution.ended:
        return ""
    ahead = key_queues.ahead_of(execution)
    return "start delayed" if ahead is None else f"queued for a slot; {_place(ahead)}"


def spans(execution: Execution, now: datetime) -> Iterator[tuple[datetime, datetime, str]]:
    """For the timeline: the delay of its start, and its latest time in the queue."""
    horizon = execution.ended_at or now
    if execution.start_at:
        end = min(execution.start_at, horizon)
        due = f"; it begins in {spoken(execution.start_at - now)}" * (execution.waiting_for == WaitingFor.START)
        yield execution.started_at, end, f"Start delayed, {spoken(end - execution.started_at)}{due}"
    if execution.queued_at:
        end = max(execution.admitted_at or horizon, execution.queued_at)
        ahead = key_queues.ahead_of(execution)
        place = "" if ahead is None else f"; {_place(ahead)}"
        yield execution.queued_at, end, f"Queued for its concurrency key, {spoken(end - execution.queued_at)}{place}"
