"""Which invocations a worker kills when it finds their tokens gone."""

from executions.database import clock
from executions.engine import leases
from tests.support.runs import Run


def test_an_invocation_that_has_written_its_own_end_is_left_to_tidy_up_for_as_long_as_its_lease(engine):
    engine.function(lambda event, context: context.wait(1), name="nap")
    Run.start("nap")
    claimed = engine.claim()
    for _ in range(3):
        clock.advance(leases.LEASE.total_seconds() / 2)
        leases.renew([claimed])

    engine.invoke(claimed)

    assert leases.renew([claimed]) == {claimed.token}
    clock.advance(leases.LEASE.total_seconds())
    assert leases.renew([claimed]) == set()
