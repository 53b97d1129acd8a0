"""What the execution page needs to know about signals."""

from typing import NamedTuple

from executions.engine.signaling import signals
from executions.models import Execution
from executions.models.operation import WAIT_FOR_SIGNAL
from executions.models.signal import IN_MAILBOX

_RECENT_WAITS = 100


class Mailbox(NamedTuple):
    has_signals: bool
    untaken: int


def mailbox(execution: Execution) -> Mailbox:
    has_signals = execution.signals.exists()
    return Mailbox(has_signals, execution.signals.filter(IN_MAILBOX).count() if has_signals else 0)


def is_listening(execution: Execution) -> bool:
    if signals.why_not_listening(execution):
        return False
    version = signals.version_of(execution)
    return version is None or version.takes_signals


def names_awaited(execution: Execution) -> tuple[list[str], list[str]]:
    """The names that it waits for now, and those of its recent waits."""
    waits = execution.operations.filter(sub_type=WAIT_FOR_SIGNAL, discarded=False).defer("result", "error")
    now, earlier = set[str](), set[str]()
    for wait in waits.order_by("-sequence")[:_RECENT_WAITS]:
        (now if wait.open else earlier).update(wait.option("signals") or ())
    return sorted(now), sorted(earlier)
