"""Claiming and renewing many executions in one statement."""

import pytest

from executions import limits
from executions.database import clock
from executions.engine import leases
from executions.engine.leases import Wanted
from executions.models import Execution
from tests.support.runs import Run


@pytest.fixture(autouse=True)
def functions(engine):
    for name in ("first", "second"):
        engine.function(lambda event, context: None, name=name)


def claim(most, *names, limit=None):
    return leases.claim_many("worker", [Wanted(name, "$LATEST", limit, most) for name in names or ["first"]])


def test_a_batch_is_the_most_urgent_of_the_first_function_that_has_any():
    runs = [Run.start("second") for _ in range(5)]
    Execution.objects.filter(id=runs[4].id).update(priority=1)

    claimed = claim(3, "first", "second")

    assert (claimed[0].id, {row.id for row in claimed[1:]}) == (runs[4].id, {runs[0].id, runs[1].id})
    assert len({row.token for row in claimed}) == 3
    assert [len(claim(3, "first", "second")) for _ in range(2)] == [2, 0]


def test_a_batch_keeps_within_the_functions_limit():
    for _ in range(6):
        Run.start("first")
    assert [len(claim(3, limit=4)) for _ in range(3)] == [3, 1, 0]


@pytest.mark.parametrize(
    ("lost_workers", "batches"),
    [
        (limits.LOST_WORKERS_BEFORE_RUNNING_APART, [{0}, {2, 3}, set()]),
        (limits.LOST_WORKERS_BEFORE_RUNNING_ALONE, [{0}, set()]),
    ],
)
def test_a_batch_never_puts_a_suspect_beside_what_it_must_be_kept_from(lost_workers, batches):
    ids = [Run.start("first").id for _ in range(4)]
    Execution.objects.filter(id__in=ids[:2]).update(lost_workers=lost_workers)
    assert [{ids.index(row.id) for row in claim(10)} for _ in batches] == batches


def test_of_many_leases_only_those_that_have_run_a_while_are_written_but_a_kill_is_seen_at_once(monkeypatch):
    monkeypatch.setattr(leases, "_FEW", 2)
    monkeypatch.setattr(leases, "_RENEW_AFTER", leases.LEASE * 100)
    for _ in range(3):
        Run.start("first")
    killed, *others = claimed = claim(3)
    Execution.objects.filter(id=killed.id).update(kill=True)
    until = killed.lease_until

    assert leases.renew(claimed) == {row.token for row in others}
    assert set(Execution.objects.values_list("lease_until", flat=True)) == {until}

    clock.advance(leases.LEASE.total_seconds() * 101)
    assert leases.renew(claimed) == {row.token for row in others}
    assert not Execution.objects.filter(lease_until=until).exists()
