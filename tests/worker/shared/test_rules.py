"""The worker's side of a shared sandbox, with a clock that the test moves."""

from types import SimpleNamespace

import pytest

from executions.engine.ending import Outcome
from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH, error_object
from executions.models import Execution
from executions.worker import sharing
from executions.worker.occupancy import Running

TIMEOUT = Outcome("CRASHED", error=error_object("Sandbox.Timedout", "It timed out."))
EXIT = Outcome("CRASHED", error=error_object("Runtime.ExitError", "The sandbox exited with status 7."))
LOST = Outcome("INTERRUPTED", error=error_object("Runtime.SandboxLost", "It died with its fork server."))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(sharing, "time", clock)
    return clock


def occupied(count):
    sent, running = [], [Running(Execution(token=str(number))) for number in range(count)]
    shared = sharing.Shared(lambda *message: sent.append(message))
    shared.admit(running)
    shared.hear(("started", count, False))
    return shared, running, sent


def causes(outcomes):
    return [(outcome.status, outcome.error["ErrorType"]) for outcome in outcomes.values()]


def test_a_crash_counts_only_against_an_invocation_that_had_no_company():
    assert causes(occupied(1)[0].outcomes({}, EXIT)) == [("CRASHED", "Runtime.ExitError")]
    assert causes(occupied(2)[0].outcomes({}, EXIT)) == [("INTERRUPTED", SHARED_CRASH)] * 2
    assert causes(occupied(2)[0].outcomes({}, LOST)) == [("INTERRUPTED", "Runtime.SandboxLost")] * 2


def test_the_process_dies_within_ten_seconds_of_the_first_fault(clock):
    shared, (first, second, _), sent = occupied(3)
    assert not shared.must_die({})
    assert not shared.must_die({first: TIMEOUT})
    clock.now = 9
    assert not shared.must_die({first: TIMEOUT, second: TIMEOUT})
    for _ in range(2):
        shared.hear(("halting",))
    assert (shared.room(), sent[1:]) == (0, [("halt", ["0"]), ("halt", ["1"])])

    clock.now = 9.8
    assert shared.must_die({})
    assert causes(shared.outcomes({}, None)) == [
        *[("CRASHED", "Sandbox.Timedout")] * 2,
        ("INTERRUPTED", NEIGHBOUR_KILLED),
    ]


def test_an_invocation_that_is_slow_to_write_its_end_does_not_end_the_others(clock):
    shared, (ending, _), sent = occupied(2)
    ending.spared_until, clock.now = 5, 60
    assert not shared.must_die({ending: TIMEOUT})
    assert (len(sent), shared.room() > 0) == (1, True)


def test_the_process_dies_as_soon_as_only_the_culprit_is_left(clock):
    shared, (culprit, _), _ = occupied(2)
    assert not shared.must_die({culprit: TIMEOUT})
    shared.release("1", False, 0)
    assert shared.must_die({culprit: TIMEOUT})
    assert shared.outcomes({culprit: TIMEOUT}, None) == {culprit: TIMEOUT}


@pytest.mark.parametrize(
    ("answers", "expected"), [(True, ("CRASHED", "Sandbox.Timedout")), (False, ("INTERRUPTED", SHARED_CRASH))]
)
def test_timeouts_in_a_process_that_is_stuck_count_against_nobody(clock, answers, expected):
    shared, running, _ = occupied(2)
    faults = dict.fromkeys(running, TIMEOUT)
    assert not shared.must_die(faults)
    if answers:
        shared.hear(("halting",))
    clock.now = 2
    assert shared.must_die(faults)
    assert causes(shared.outcomes(faults, None)) == [expected] * 2


def test_a_sandbox_that_is_stuck_full_or_at_its_limit_takes_no_more(clock):
    shared, _, _ = occupied(1)
    shared.admit([Running(Execution(token="more"))])
    assert shared.room() > 0
    clock.now = 2
    assert shared.room() == 0
    shared.hear(("started", 1, False))
    assert shared.room() > 0

    shared.admit([Running(Execution(token="last"))])
    shared.hear(("started", 1, True))
    assert shared.room() == 0
    assert occupied(sharing.MOST_INVOCATIONS)[0].room() == 0
