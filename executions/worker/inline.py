"""The real engine in this process, with no broker or sandbox, and a clock that skips ahead. For tests."""

from collections.abc import Iterable
from contextlib import nullcontext
from datetime import datetime, timedelta
from uuid import UUID

from executions import invoking
from executions.database import clock
from executions.database.connections import EngineConnections
from executions.engine import due, hints, leases, store
from executions.engine.leases import Wanted
from executions.engine.step_limits import queues
from executions.functions import catalog
from executions.functions.registry import Registered, VersionId
from executions.handlers import step_connections
from executions.models import Execution, Operation, WaitingFor
from executions.notifications import announcing, reminders
from executions.schedules import ticks
from executions.worker import invoke

_CONTINUATIONS = 100


class Inline:
    def __init__(self) -> None:
        self.functions: dict[VersionId, Registered] = {}
        self.replays_often = False  # suspend after every checkpoint, to expose code that is not deterministic
        self.runs_schedules = False  # otherwise skipping a month's wait would run a month of ticks
        self.notes_reminders = False  # as the scheduler would, except that nothing is delivered
        self.database = EngineConnections(1)
        hints.route_to(lambda function, version: None)
        step_connections.limit()
        queues.lead_seconds = 0  # this clock skips ahead, so no step waits in place for its turn

    def close(self) -> None:
        self.database.close()
        hints.route_to(None)
        clock.reset()
        queues.lead_seconds = queues.LEAD_SECONDS

    def add(self, functions: Iterable[Registered]) -> None:
        added = {function.spec.version_id: function for function in functions}
        self.functions |= added
        catalog.publish(function.spec for function in added.values())

    def claim(self) -> Execution | None:
        wanted = [Wanted(*version_id, function.spec.max_concurrency) for version_id, function in self.functions.items()]
        return leases.claim("inline", wanted)

    def invoke(self, claimed: Execution) -> None:
        function = self.functions[claimed.function, claimed.version]

        def has_checkpointed() -> bool:
            written = Operation.objects.filter(execution_id=claimed.id, revision__gt=claimed.claim_revision)
            return written.exclude(type__in=("STEP", "CONTEXT"), status="STARTED").exclude(status="READY").exists()

        def must_suspend() -> bool:
            return self.replays_often and self.database.call(has_checkpointed)

        with invoking.as_if_shared() if function.spec.isolation == "thread" else nullcontext():
            invoke.run(claimed, function.handler, self.database, must_suspend)

    def settle(self) -> None:
        """Do all that is due now."""
        while True:
            if claimed := self.claim():
                self.invoke(claimed)
            elif not (due.run_due() or queues.run_due() or (self.runs_schedules and ticks.run_due())):
                break
        while self.notes_reminders and (announcing.new_callbacks() or reminders.run_due()):
            pass

    def advance(self, seconds: float) -> None:
        """Let this much time pass, doing everything in the order that it comes due."""
        until = clock.now() + timedelta(seconds=seconds)
        self.settle()
        while (moment := self._next_moment()) and moment < until:
            self._skip_to(moment)
        self._skip_to(until)

    def run(self, execution_id: UUID, *, until_asked: bool = False) -> Execution:
        """Skip through waits and backoffs until the execution has ended, or only an answer or a deadline is left.

        With `until_asked`, time stands still as soon as it or a descendant waits for an answer or a signal.
        It follows `continue_as_new` only so far, because a chain may be meant never to end.
        """
        self.settle()
        last = chain_from(execution_id)[-1].chain_position + _CONTINUATIONS
        while not (execution := chain_from(execution_id)[-1]).ended and (moment := self._next_wake()):
            if execution.chain_position >= last or (until_asked and _asks(execution)):
                break
            self._skip_to(moment)
        return execution

    def _skip_to(self, moment: datetime) -> None:
        clock.advance(max(0.0, (moment - clock.now()).total_seconds()) + 1e-6)
        self.settle()

    def _next_wake(self) -> datetime | None:
        """The next moment at which anything is due, provided that some wait or backoff is still to end."""
        live = Operation.objects.filter(execution__status="RUNNING", abandoned=False, discarded=False)
        sleeping = live.filter(due_at__isnull=False).exclude(type="CALLBACK").exists()
        delayed = Execution.objects.filter(status="RUNNING", waiting_for=WaitingFor.START)
        held = delayed.exists() or queues.next_due(with_waiters=True)
        return self._next_moment() if sleeping or held or self._backoff_ends() else None

    def _next_moment(self) -> datetime | None:
        tick = ticks.next_due() if self.runs_schedules else None
        turn = queues.next_due(with_waiters=True)
        reminder = reminders.next_due() if self.notes_reminders else None
        return min(filter(None, (due.next_due(), self._backoff_ends(), tick, turn, reminder)), default=None)

    def _backoff_ends(self) -> datetime | None:
        backing_off = Execution.objects.filter(status="RUNNING", ready_at__gt=clock.now())
        return backing_off.order_by("ready_at").values_list("ready_at", flat=True).first()


def chain_from(execution_id: UUID) -> list[Execution]:
    """The execution and its successors. Retention is ignored, since a test may skip months between two lines."""
    if (own := Execution.objects.filter(id=execution_id).first()) is None:
        raise store.no_such_execution(execution_id)
    later = Execution.objects.filter(chain_id=own.chain_id, chain_position__gt=own.chain_position)
    return [own, *(later.order_by("chain_position") if own.continued_as else ())]


def _asks(execution: Execution) -> bool:
    pending = [execution]
    while pending:
        execution = pending.pop()
        if any(row.option("awaited_after") is not None for row in store.operations(execution, store.OPEN)):
            return True
        pending += execution.children.filter(ended_at=None)
    return False
