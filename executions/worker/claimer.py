"""The thread that claims ready executions, as many at a time as the pool has room for."""

import threading
from collections.abc import Iterable

from executions.database import sql
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, log_and_continue
from executions.engine import leases
from executions.engine.leases import Wanted
from executions.functions.registry import VersionId
from executions.functions.sources import Deployed
from executions.worker.pool import Pool


class Claimer:
    def __init__(
        self, worker: str, functions: dict[VersionId, Deployed], pool: Pool, draining: threading.Event
    ) -> None:
        self._worker, self._functions, self._pool, self._draining = worker, functions, pool, draining
        self._database = EngineConnections(1, by_index=True)
        self._maybe_ready: set[VersionId] = set()
        self._woken, self._claiming = threading.Event(), threading.Lock()
        self._is_postgres = sql.is_postgres()
        self.thread = threading.Thread(target=self._run, name="durable-claims", daemon=True)

    def look_for(self, version_ids: Iterable[VersionId]) -> None:
        self._maybe_ready.update(version_ids)
        self._woken.set()

    def look_now(self, version_id: VersionId) -> None:
        """As `look_for`. A first claim that waits for no row is made on this thread, which saves a hand-over."""
        self._maybe_ready.add(version_id)
        may_wait = not self._is_postgres or any(
            self._functions[each].spec.max_concurrency for each in self._maybe_ready.copy()
        )
        if may_wait or not self._claiming.acquire(blocking=False):
            self._woken.set()
            return
        try:
            with log_and_continue("claim executions"):
                if not self._draining.is_set() and self._claim():
                    self.note_room()
        finally:
            self._claiming.release()

    def is_looking_for(self, version_id: VersionId) -> bool:
        return version_id in self._maybe_ready

    def note_room(self) -> None:
        if (self._maybe_ready or self._draining.is_set()) and not self._woken.is_set():
            self._woken.set()

    def _run(self) -> None:
        while not self._draining.is_set():
            self._woken.wait()
            self._woken.clear()
            with self._claiming, log_and_continue("claim executions"):
                while not self._draining.is_set() and self._claim():
                    pass
        with self._claiming:  # once this thread has ended, the worker counts on no claim being under way
            pass

    def _claim(self) -> bool:
        """False if there is no room for any function that may have work."""
        if not self._maybe_ready or not (room := self._pool.room(self._maybe_ready.copy())):
            return False
        # Before the query, so that a hint that arrives during it is not forgotten.
        self._maybe_ready.difference_update(room)
        wanted = [Wanted(*each, self._functions[each].spec.max_concurrency, count) for each, count in room.items()]
        try:
            claimed = self._database.call(lambda: leases.claim_many(self._worker, wanted))
        except OUTAGE:
            return False  # the heartbeat reports it, and the next poll tries again
        if claimed:
            self._pool.run(claimed)
            order, served = list(room), (claimed[0].function, claimed[0].version)
            # Beside a suspect, a batch is cut short although more are ready.
            is_exhausted = len(claimed) < room[served] and not claimed[0].lost_workers
            self._maybe_ready.update(order[order.index(served) + is_exhausted :])
        return True
