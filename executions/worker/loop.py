"""The worker: claims executions, has sandboxes run them, and keeps their leases."""

import logging
import threading
import time

from executions.broker import consumer, sender
from executions.database import clock
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy, log_and_continue
from executions.engine import hints, leases
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.engine.heartbeats import Heartbeat
from executions.engine.step_limits import declarations
from executions.errors import ErrorObject
from executions.functions import catalog
from executions.functions.registry import VersionId
from executions.functions.sources import Deployed
from executions.models import Process
from executions.models.installation import HEARTBEAT_SECONDS
from executions.schedules import deployed
from executions.worker.claimer import Claimer
from executions.worker.database_server import DatabaseServer
from executions.worker.errands import Errands
from executions.worker.occupancy import Running
from executions.worker.pool import Pool
from executions.worker.sandboxes import Sandboxes
from executions.worker.waiters import Waiters

logger = logging.getLogger(__name__)
invocation_log = logging.getLogger("executions.invocations")
_POLL_SECONDS = 0.5
_PASS_ON_SECONDS = 0.02
_DEAF_AFTER_ECHOES = 3
# How long a worker that has been told to stop waits for an absent database to take its steps' results.
GIVE_UP_SECONDS = 30


class Worker:
    def __init__(
        self,
        functions: dict[VersionId, Deployed],
        sandboxes: Sandboxes,
        concurrency: int | None,
        draining: threading.Event,
    ) -> None:
        """Once `draining` is set it claims nothing more, lets running steps report, and returns from `run`."""
        catalog.publish(function.spec for function in functions.values())
        declarations.publish(limit for function in functions.values() for limit in function.limits)
        self._functions, self._concurrency, self._draining = functions, concurrency, draining
        self._database = EngineConnections(1, by_index=True)
        self._closer = Errands("durable-outcomes", "record how an invocation ended")
        self._unanswered = 0  # echoes sent since the last message of any kind
        self._is_busy_with_a_hint = False  # the consumer then hears no echo, though the broker may be well
        self._has_company = False  # other workers are alive
        self._patient_since = time.monotonic()  # the later of the request to stop and the database's last answer
        self._heartbeat = Heartbeat(
            Process.Role.WORKER,
            functions=[":".join(version_id) for version_id in functions],
            schedules={
                ":".join(version_id): each.spec.schedule for version_id, each in functions.items() if each.spec.schedule
            },
        )
        # A queue of its own, through which it checks that messages still reach it.
        self._echo = ("worker", self._heartbeat.id.rpartition(":")[2])
        self._database_server = DatabaseServer()
        self._pool = pool = Pool(functions, sandboxes, concurrency, self._database_server)
        self._claimer = Claimer(self._heartbeat.id, functions, pool, draining)
        self._waiters = Waiters(self._heartbeat.id, self._database.call, concurrency, pool.most_sandboxes, draining)
        pool.on_hint, pool.on_room, pool.on_end = self._on_own_hint, self._claimer.note_room, self._on_end

    def run(self) -> bool:
        """False if it had to leave invocations unfinished, because the database stayed away."""
        self._report()
        catalog.reconcile()
        deployed.follow_workers()
        hints.route_to(self._on_own_hint)
        self._waiters.start()
        self._pool.start()
        self._claimer.thread.start()
        consumer.start([*self._functions, self._echo], self._on_hint)
        threading.Thread(target=self._drain_when_told, name="durable-drain", daemon=True).start()
        ceiling = f", at most {self._concurrency} invocations at once" if self._concurrency else ""
        logger.info("Worker ready: %d functions%s", len(self._functions), ceiling)
        beaten_at, announced = time.monotonic(), False
        # Leases are kept from here and not from Celery's timers, which stall while it reconnects to Redis.
        while self._claimer.thread.is_alive() or self._pool.running():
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
        self._waiters.close()
        self._pool.close()
        self._database_server.close()
        return True

    def _drain_when_told(self) -> None:
        self._draining.wait()
        self._pool.drain()
        self._claimer.note_room()
        if running := len(self._pool.running()):
            logger.info("Stopping once the running steps of %d invocations have reported", running)

    def _on_hint(self, function: str, version: str) -> None:
        """From the broker."""
        self._unanswered = 0
        if (version_id := (function, version)) not in self._functions:
            self._waiters.look()
            return
        is_for_others = self._has_company and (self._draining.is_set() or not self._pool.room([version_id]))
        self._is_busy_with_a_hint = True
        self._claimer.look_now(version_id)
        self._is_busy_with_a_hint = False
        if is_for_others:
            sender.send(function, version)
            time.sleep(_PASS_ON_SECONDS)  # or this worker would be the one to take it again

    def _on_own_hint(self, function: str, version: str) -> None:
        """From this worker or its sandboxes. The broker is spared when a warm sandbox here can do the work."""
        if (version_id := (function, version)) in self._functions and not self._draining.is_set():
            is_ours = not self._has_company or (
                not self._claimer.is_looking_for(version_id) and self._pool.is_warm(version_id)
            )
            self._claimer.look_for([version_id])
            if is_ours:
                return
        sender.send(function, version)

    def _poll(self) -> None:
        """Look for work that no hint announced: the broker may be down, or a backoff over."""
        self._claimer.look_for(self._functions)

    def _on_end(self, running: Running, outcome: Outcome | None) -> None:
        if outcome:
            self._closer.add(self._close, running, outcome)
        else:
            self._forget(running, None)

    def _close(self, running: Running, outcome: Outcome) -> None:
        try:
            self._database.retry_on_outage(lambda: invocation.close(running.execution, outcome))
        finally:
            self._forget(running, outcome.error)
            self._claimer.note_room()

    def _forget(self, running: Running, error: ErrorObject | None) -> None:
        _log(running, error)
        self._pool.forget(running)
        # No hint announces work that this invocation was keeping from being claimed.
        version_id = (running.execution.function, running.execution.version)
        if running.execution.lost_workers:
            self._claimer.look_for(self._functions)
        elif self._functions[version_id].spec.max_concurrency:
            self._claimer.look_for([each for each in self._functions if each[0] == version_id[0]])

    def _keep_leases(self) -> None:
        now = time.monotonic()
        if not (older := [running for running in self._pool.running() if now - running.since > _POLL_SECONDS]):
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
        self._unanswered += not self._is_busy_with_a_hint
        sender.send(*self._echo)
        try:
            self._report()
        except OUTAGE as error:
            if is_busy(error):
                self._patient_since = time.monotonic()
            raise
        self._patient_since = time.monotonic()

    def _report(self) -> None:
        busy, limited_by = len(self._pool.running()), self._pool.limited_by(_POLL_SECONDS)
        self._heartbeat.beat(
            busy=busy,
            concurrency=self._concurrency or max(busy, self._pool.most_sandboxes()),
            sandboxes=self._pool.size,
            limited_by=limited_by,
            consuming=self._unanswered <= _DEAF_AFTER_ECHOES,
        )
        workers = Process.objects.live(clock.now()).filter(role=Process.Role.WORKER)
        self._has_company = workers.exclude(id=self._heartbeat.id).exists()


def _log(running: Running, error: ErrorObject | None) -> None:
    level = logging.WARNING if error else logging.INFO
    if invocation_log.isEnabledFor(level):
        claimed, seconds = running.execution, round(time.monotonic() - running.since, 4)
        about = {"execution_id": claimed.id, "function": claimed.function, "seconds": seconds}
        how = f": {error['ErrorMessage']}" if error else ""
        invocation_log.log(level, "Invocation %d of %s ended%s", claimed.invocations, claimed.id, how, extra=about)
