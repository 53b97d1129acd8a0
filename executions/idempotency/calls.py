"""Running a function once for its key: on its own, in a transaction, or as a coroutine."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn

from django.db import Error, OperationalError, connection, transaction

from executions.database import sql
from executions.database.outages import is_busy
from executions.idempotency import holders, results, side_connection
from executions.idempotency.claims import Claim, Stored
from executions.idempotency.errors import KeyInProgress, ResultNotStored

logger = logging.getLogger(__name__)
# The first call may need a lock that the waiting transaction holds, and PostgreSQL cannot see that deadlock.
_WAIT_IN_TRANSACTION_SECONDS = 30

_enclosing: ContextVar[frozenset[tuple[str, str]]] = ContextVar("idempotent_calls", default=frozenset())


class Call:
    def __init__(self, claim: Claim, wait: float | None) -> None:
        self._claim, self._wait = claim, wait
        self._turn = threading.Lock()  # a cancelled coroutine lets go while its attempt may still be running
        self._over = False
        if (claim.scope, claim.key.digest) in _enclosing.get():
            raise KeyInProgress(f"{claim.scope} called itself with its own idempotency key, and would wait for ever.")

    def run(self, work: Callable[[], Any]) -> Any:
        try:
            for pause in self._pauses(self._wait):
                if (stored := self._attempt()) or self._claim.taken:
                    break
                time.sleep(pause)
            if stored:
                return self._read(stored)
            with self._working():
                value = work()
            return self._returned(value, self._record(value))
        finally:
            self._let_go()

    async def run_async(self, work: Callable[[], Awaitable[Any]]) -> Any:
        try:
            for pause in self._pauses(self._wait):
                if (stored := await asyncio.to_thread(self._attempt)) or self._claim.taken:
                    break
                await asyncio.sleep(pause)
            if stored:
                return await asyncio.to_thread(self._read, stored)
            with self._working():
                value = await work()
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._let_go))
            raise
        # Shielded: the work is done, so a cancellation must not free the key.
        return self._returned(value, await asyncio.shield(asyncio.to_thread(self._record, value)))

    def run_in_transaction(self, work: Callable[[], Any]) -> Any:
        """The key commits or rolls back with the work's writes. Between attempts no transaction of ours is open."""
        claim, limit = self._claim, self._wait
        if connection.in_atomic_block:
            # SQLite has one writer: while the caller's transaction lasts, the first call cannot finish.
            limit = min(_WAIT_IN_TRANSACTION_SECONDS if sql.is_postgres() else 0, 1e9 if limit is None else limit)
        stored = claim.look()
        for pause in self._pauses(limit):
            if stored:
                break
            with ExitStack() as stack:
                if _begin(stack) and not (stored := claim.attempt(lock=False)) and claim.taken:
                    side_connection.ask_for_keepalives(this_transaction_only=True)
                    with self._working():
                        value = work()
                    claim.finish(stored := self._written(value))
                    stack.close()
                    return self._returned(value, stored)
            if stored:
                break
            time.sleep(pause)
        assert stored is not None
        return self._read(stored)

    def run_dry(self, end_replay: Callable[[], NoReturn]) -> Any:
        """Writes nothing. Without a stored result the replay cannot go on, since the work must not run."""
        return self._read(side_connection.call(lambda: self._claim.look(count=False)) or end_replay())

    def _pauses(self, limit: float | None) -> Iterator[float]:
        began = time.monotonic()
        while True:
            waited = time.monotonic() - began
            yield min(0.005 + waited / 5, 0.25)
            if limit is not None and time.monotonic() - began >= limit:
                raise KeyInProgress(
                    f"Another call of {self._claim.scope} is at work on this idempotency key"
                    + (", and a transaction is open here." if connection.in_atomic_block else f" after {limit:g} s.")
                )

    def _attempt(self) -> Stored | None:
        with self._turn:
            if self._over:
                return None
            try:
                stored = side_connection.call(lambda: self._claim.attempt(lock=True))
            except OperationalError as error:
                if not is_busy(error):
                    raise
                stored = None
            if not self._claim.taken:
                holders.unlock(self._claim.holder)
            return stored

    @contextmanager
    def _working(self) -> Iterator[None]:
        reset = _enclosing.set(_enclosing.get() | {(self._claim.scope, self._claim.key.digest)})
        try:
            yield
        finally:
            _enclosing.reset(reset)

    def _record(self, value: Any) -> Stored:
        stored = self._written(value)
        # Giving up would let a duplicate do the work again.
        side_connection.retry_on_outage(lambda: self._claim.finish(stored), through_outages=True)
        holders.unlock(self._claim.holder)
        return stored

    def _let_go(self) -> None:
        with self._turn:
            self._over = True
            if self._claim.taken:
                with suppress(Error):  # without its lock the key is free anyway
                    side_connection.call(self._claim.free)
            holders.unlock(self._claim.holder)

    def _written(self, value: Any) -> Stored:
        try:
            return Stored(results.write(value))
        except results.Unsupported as problem:
            return Stored(None, str(problem))

    def _returned(self, value: Any, stored: Stored) -> Any:
        if stored.unstored:
            raise self._not_stored(f"could not be stored: {stored.unstored}")
        return value

    def _read(self, stored: Stored) -> Any:
        if stored.result is None:
            if not stored.unstored:
                logger.warning("%s has handled this event before, and its result is gone.", self._claim.scope)
            return self._returned(None, stored)
        try:
            return results.read(stored.result)
        except results.Unsupported as problem:
            raise self._not_stored(f"cannot be read back: {problem}") from None

    def _not_stored(self, why: str) -> ResultNotStored:
        return ResultNotStored(f"{self._claim.scope} has run and will not run again for this key. Its result {why}.")


def _begin(stack: ExitStack) -> bool:
    """False if SQLite's one writer, perhaps the first call, outlasted the connection's timeout."""
    try:
        stack.enter_context(transaction.atomic())
    except OperationalError as error:
        if is_busy(error):
            return False
        raise
    return True
