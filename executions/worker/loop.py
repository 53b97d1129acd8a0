"""The worker: claims executions, has sandboxes run them, and keeps their leases."""

import logging
import threading
import time
from collections import Counter

from executions.broker import consumer
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy, log_and_continue
from executions.engine import hints, leases
from executions.engine.checkpoints import invocation
from executions.engine.heartbeats import Heartbeat
from executions.engine.leases import Wanted
from executions.engine.step_limits import declarations
from executions.errors import ErrorObject
from executions.functions import catalog
from executions.functions.registry import VersionId
from executions.functions.sources import Deployed
from executions.models import Execution, Process
from executions.models.installation import HEARTBEAT_SECONDS
from executions.schedules import deployed
from executions.worker import watch
from executions.worker.sandboxes import Sandboxes
from executions.worker.watch import Running

logger = logging.getLogger(__name__)
invocation_log = logging.getLogger("executions.invocations")
_POLL_SECONDS = 0.5
_RETIRE_SECONDS = 10
_CLAIMING_CONNECTIONS = 2
_DEAF_AFTER_ECHOES = 3
# How long a worker that has been told to stop waits for an absent database to take its steps' results.
GIVE_UP_SECONDS = 30


class Worker:
    def __init__(
        self, functions: dict[VersionId, Deployed], sandboxes: Sandboxes, concurrency: int, draining: threading.Event
    ) -> None:
        """Once `draining` is set it claims nothing more, lets running steps report, and returns from `run`."""
        catalog.publish(function.spec for function in functions.values())
        declarations.publish(limit for function in functions.values() for limit in function.limits)
        self._functions, self._sandboxes, self._concurrency = functions, sandboxes, concurrency
        self._slots = threading.Semaphore(concurrency)
        self._database = EngineConnections(_CLAIMING_CONNECTIONS)
        self._lock = threading.Lock()
        self._running: set[Running] = set()
        self._working = 0
        # Least recently served first.
        self._turns = {
            version_id: Wanted(*version_id, function.spec.max_concurrency) for version_id, function in functions.items()
        }
        self._unanswered = 0  # echoes sent since the last message of any kind
        self._draining = draining
        self._patient_since = time.monotonic()  # the later of the request to stop and the database's last answer
        self._heartbeat = Heartbeat(
            Process.Role.WORKER,
            concurrency=concurrency,
            functions=[":".join(version_id) for version_id in functions],
            schedules={
                ":".join(version_id): each.spec.schedule for version_id, each in functions.items() if each.spec.schedule
            },
        )
        # A queue of its own, through which it checks that messages still reach it.
        self._echo = ("worker", self._heartbeat.id.rpartition(":")[2])

    def run(self) -> bool:
        """False if it had to leave invocations unfinished, because the database stayed away."""
        self._heartbeat.beat()
        catalog.reconcile()
        deployed.follow_workers()
        consumer.start([*self._functions, self._echo], self._concurrency, self._on_hint)
        threading.Thread(target=self._tend_sandboxes, name="durable-sandboxes", daemon=True).start()
        logger.info("Worker ready: %d functions, concurrency %d", len(self._functions), self._concurrency)
        beaten_at, announced = time.monotonic(), False
        # Leases are kept from here and not from Celery's timers, which stall while it reconnects to Redis.
        while not self._draining.is_set() or self._working:
            if not self._draining.is_set():
                self._patient_since = time.monotonic()
            elif beaten_at - self._patient_since > GIVE_UP_SECONDS:
                logger.error("Stopping without the database. Other workers will take over the running invocations.")
                return False
            self._poll()
            time.sleep(0.05 if self._draining.is_set() else _POLL_SECONDS)
            if self._draining.is_set() and not announced:
                with log_and_continue("record that this worker is stopping"):
                    leases.note_draining(self._heartbeat.id)
                    announced = True
            with log_and_continue("renew leases"):
                self._keep_leases()
            if time.monotonic() - beaten_at >= HEARTBEAT_SECONDS:
                beaten_at = time.monotonic()
                with log_and_continue("send a heartbeat"):
                    self._beat()
        with log_and_continue("sign off"):
            self._heartbeat.leave()
        return True

    def _tend_sandboxes(self) -> None:
        """Not from the loop that keeps leases: this can wait behind a fork server that is starting."""
        while not self._draining.wait(_RETIRE_SECONDS):
            self._sandboxes.retire_idle()
        self._sandboxes.drain()
        if running := len(self._running):
            logger.info("Stopping once the running steps of %d invocations have reported", running)

    def _on_hint(self, function: str, version: str) -> None:
        self._unanswered = 0
        if (function, version) != self._echo:
            with self._slots:
                self._work(hinted=(function, version))

    def _poll(self) -> None:
        """Look for work that no hint announced: the broker may be down, or a backoff over."""

        def look() -> None:
            try:
                self._work(hinted=None)
            finally:
                self._slots.release()

        if not self._draining.is_set() and self._slots.acquire(blocking=False):
            threading.Thread(target=look, name="durable-poll", daemon=True).start()

    def _work(self, hinted: VersionId | None) -> None:
        """Run invocations until there are none to claim."""
        with self._lock:
            self._working += 1
        try:
            recruit = hinted is None
            while not self._draining.is_set() and (claimed := self._claim(hinted)):
                if recruit:
                    self._poll()
                hinted, recruit = None, False
                self._run(claimed)
        except Exception:
            logger.exception("A worker thread failed")
        finally:
            with self._lock:
                self._working -= 1

    def _claim(self, hinted: VersionId | None) -> Execution | None:
        """The function with the fewest invocations here goes first, so that no backlog holds up another function."""
        with self._lock:
            busy = Counter((running.execution.function, running.execution.version) for running in self._running)
            order = sorted(self._turns, key=lambda version_id: (version_id != hinted, busy[version_id]))
            wanted = [self._turns[version_id] for version_id in order]

        def claim() -> Execution | None:
            # In an outage many threads queue for a connection, and none may hold up a request to stop.
            return None if self._draining.is_set() else leases.claim(self._heartbeat.id, wanted)

        try:
            return self._database.call(claim)
        except OUTAGE:
            return None  # the heartbeat reports it, and the next poll tries again

    def _run(self, claimed: Execution) -> None:
        version_id, running = (claimed.function, claimed.version), Running(claimed)
        with self._lock:
            self._running.add(running)
            self._turns[version_id] = self._turns.pop(version_id)
        try:
            if outcome := watch.watch(running, self._functions[version_id], self._sandboxes):
                self._database.retry_on_outage(lambda: invocation.close(claimed, outcome))
            _log(running, outcome.error if outcome else None)
        finally:
            with self._lock:
                self._running.remove(running)

    def _keep_leases(self) -> None:
        with self._lock:
            older = [running for running in self._running if time.monotonic() - running.since > _POLL_SECONDS]
        if not older:
            return
        try:
            allowed = leases.renew([running.execution for running in older])
        except OUTAGE as error:
            # What keeps SQLite busy is likely a step's own transaction, and that is no outage of ours.
            if not is_busy(error):
                for running in older:
                    running.saw_outage = True
            raise
        for running in older:
            running.cancelled = running.execution.token not in allowed

    def _beat(self) -> None:
        # With every thread busy it asks for no messages, so silence tells nothing.
        if len(self._running) < self._concurrency:
            self._unanswered += 1
            hints.send(*self._echo)
        try:
            self._heartbeat.beat(busy=len(self._running), consuming=self._unanswered <= _DEAF_AFTER_ECHOES)
        except OUTAGE as error:
            if is_busy(error):
                self._patient_since = time.monotonic()
            raise
        self._patient_since = time.monotonic()


def _log(running: Running, error: ErrorObject | None) -> None:
    level = logging.WARNING if error else logging.INFO
    if invocation_log.isEnabledFor(level):
        claimed, seconds = running.execution, round(time.monotonic() - running.since, 4)
        about = {"execution_id": claimed.id, "function": claimed.function, "seconds": seconds}
        how = f": {error['ErrorMessage']}" if error else ""
        invocation_log.log(level, "Invocation %d of %s ended%s", claimed.invocations, claimed.id, how, extra=about)
