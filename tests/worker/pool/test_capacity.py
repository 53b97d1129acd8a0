"""How many invocations a worker lets begin, on a made-up machine with two cores."""

from types import SimpleNamespace

from executions.limits import MB
from executions.worker.capacity import Capacity
from executions.worker.function_sandboxes import FunctionSandboxes
from executions.worker.meter import FORK_BYTES, Meter, Profile


class Stub:
    control = None

    def __init__(self, profile, cores):
        self.meter = Meter(profile, False, 0)
        self.meter.cores = cores


def function(*busy, idle=0, computing=None, peak=0, proven=True):
    """`busy` is how many cores each of its running invocations wants."""
    found = FunctionSandboxes(SimpleNamespace(spec=SimpleNamespace(isolation="process")))
    found.profile, found.template = Profile(computing, peak_bytes=peak, sandboxes=proven * 100), object()
    found.busy, found.invocations = {Stub(found.profile, cores) for cores in busy}, len(busy)
    found.idle = [Stub(found.profile, 0) for _ in range(idle)]
    return found


def room(*functions, concurrency=None, spare=10_000 * MB, most=1000, later=0):
    """For the first of them: how many, or else the limit."""
    machine = SimpleNamespace(
        cores=2, most_sandboxes=most, spare_memory=lambda: (spare, 100 * MB), spare_tasks=lambda: float("inf")
    )
    capacity = Capacity(functions, concurrency, machine)
    capacity.invocations = sum(each.invocations for each in functions)
    capacity.sandboxes = sum(len(each.busy) + len(each.idle) for each in functions)
    # An hour ahead, so that however slowly the test runs, no patience runs out unless it says so.
    capacity._computing_at += -later or 3600
    functions[0].served_at += -later or 3600
    count, limit = capacity.room(functions[0], capacity.demand())
    assert type(count) is int  # it is written into the claim's SQL parameters
    return count or limit


def test_steps_that_wait_leave_room_and_steps_that_compute_do_not():
    assert room(function(*[0] * 500)) == 3
    assert room(function(*[0] * 500, computing=0)) == 18
    assert room(function(1, 1, 1)) == "cpu"


def test_steps_that_compute_starve_neither_another_function_nor_their_own():
    assert room(function(), function(1, 1, 1)) == 1
    assert room(function(computing=0), function(*[1] * 20)) == 9
    assert room(function(), *[function(1) for _ in range(6)]) == "cpu"
    assert room(function(), *[function(1) for _ in range(6)], later=2) == 1
    assert room(function(1, 1, 1), later=6) == 1


def test_memory_is_kept_for_what_running_invocations_are_expected_to_allocate():
    assert room(function(computing=0, peak=100 * MB), spare=350 * MB) == 3
    assert room(function(0, 0, 0, computing=0, peak=100 * MB), spare=350 * MB) == "memory"


def test_a_function_that_has_never_ended_an_invocation_begins_with_care():
    assert room(function(proven=False), spare=150 * MB) == 2
    assert room(function(0, 0, proven=False), spare=150 * MB) == "memory"


def test_without_spare_memory_idle_sandboxes_are_used_or_give_way_and_every_function_still_runs():
    assert room(function(0, idle=2), spare=0) == 2
    assert room(function(0), function(idle=2), spare=0) == 2
    assert room(function(0), function(0), spare=FORK_BYTES - 1) == "memory"
    assert room(function(), function(0), spare=-MB) == 1
    assert room(function(), function(0), spare=-90 * MB) == "memory"
    assert room(function(), spare=-90 * MB) == 1


def test_what_is_set_aside_for_a_functions_many_invocations_does_not_shut_another_function_out():
    after_a_large_one = function(*[0] * 200, computing=0, peak=100 * MB)
    assert room(after_a_large_one) == "memory"
    assert room(function(), after_a_large_one) == 1
    assert room(function(), after_a_large_one, spare=0) == "memory"


def test_the_ceilings():
    assert room(function(0, 0), function(0), concurrency=4) == 1
    assert room(function(0, 0), function(0), concurrency=3) == "ceiling"
    assert room(function(0, 0), function(0), most=3) == "ceiling"
