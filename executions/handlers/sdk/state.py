"""The SDK's ExecutionState, without its two waits and its thread hand-offs.

As it comes, a checkpoint is queued for a background thread, which waits 1 ms for company, and that thread notices the
end of the invocation 100 ms late. Here the thread that needs an answer sends the queue itself, so concurrent branches
still share a commit. What nobody waits for is sent by an alarm, so an invocation has no background thread.
"""

import contextvars
import functools
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from aws_durable_execution_sdk_python.exceptions import OrphanedChildException
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.lambda_service import OperationType, OperationUpdate
from aws_durable_execution_sdk_python.state import ExecutionState, QueuedOperation

from executions.handlers import step_connections
from executions.handlers.sdk.alarms import Alarm
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.waiting_branches import POLL_SECONDS, WaitingBranches

# How long a START or a log line waits for a checkpoint to ride along with.
_LINGER_SECONDS = 0.02
_BATCH_UPDATES, _BATCH_CHARS = 250, 8_000_000
# Unbounded, so that invocations whose writes have to wait hold up no others.
_senders = ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="durable-checkpoints")


class _Outbox:
    """Stands in for the SDK's queue of checkpoints."""

    def __init__(self, on_update: Callable[[], None], on_refresh: Callable[[], None]) -> None:
        self._items: deque[QueuedOperation] = deque()
        self.added = self.taken = 0
        self._on_update, self._on_refresh = on_update, on_refresh

    def put(self, item: object) -> None:
        if isinstance(item, QueuedOperation):
            self._items.append(item)
            self.added += 1
            self._on_update()
        else:  # this kind only asks for a look at the refresh times
            self._on_refresh()

    def empty(self) -> bool:
        return not self._items

    def get_nowait(self) -> QueuedOperation:
        if not self._items:
            raise queue.Empty
        self.taken += 1
        return self._items.popleft()


class _Batch(list[QueuedOperation]):
    add = list.append


class _OneBatchSent(BaseException):
    """Leaves the SDK's sending loop, which otherwise runs until the invocation ends."""


class DirectState(ExecutionState):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.session: Session = arguments["service_client"]
        self._context = contextvars.copy_context()
        self._linger, self._lingering = Alarm(self._send_lingering), 0
        self._refresh = Alarm(lambda: self._in_background(self._send_due_refreshes))
        self._outbox = _Outbox(self.flush_soon, lambda: self._refresh.set(0))
        self._checkpoint_queue = self._outbox  # type: ignore[assignment]
        self._sending = threading.Lock()
        self._batch_wanted = self._has_sender = False

    def create_checkpoint(self, operation_update: OperationUpdate | None = None, is_sync: bool = True) -> None:
        if operation_update is None:
            super().create_checkpoint(None, is_sync=False)
            self._send_now()
            return
        update = self.session.admit(operation_update, is_sync)
        if update is None:
            return
        try:
            super().create_checkpoint(operation_update, is_sync=False)
        except OrphanedChildException:
            if update.reports_step:
                # Its map or parallel went on without it, but the work is done and a retry must not repeat it.
                update.late = True
                with self._completion_lock:
                    self._outbox.put(QueuedOperation(operation_update))
                self.flush()
            raise
        if is_sync or update.awaits_reply:
            self._send_now()
            if self._plugin_executor.has_plugins:
                self._plugin_executor.claim_end_hook(update.id, waiter=True)
            self.session.confirm(update)

    def _send_now(self, *, force: bool = False) -> None:
        self.session.refuse_to_wait_for_own_transaction()
        self.flush(force=force)
        if self._checkpointing_failed.is_set():
            self._checkpointing_failed.wait()  # raises the failure

    def flush(self, *, force: bool = False) -> None:
        """Returns once all that is queued now has been sent, or sending has failed."""
        ticket = self._outbox.added
        with self._sending:
            while (force or self._outbox.taken < ticket) and not self._over():
                force, self._batch_wanted = False, True
                with suppress(_OneBatchSent):
                    super().checkpoint_batches_forever()

    def schedule_refresh(self, earliest_check_time: float) -> Any:
        # An ended execution's timers do not fire, so a branch whose moment has passed would be resumed for ever.
        if self.session.halting:
            self.session.suspend()
        return super().schedule_refresh(earliest_check_time)

    def register_branch_pool(self, pool: ThreadPoolExecutor) -> None:
        super().register_branch_pool(pool)
        if self.session.is_durable_function:
            WaitingBranches(self.session, pool, self._fetch_updates)

    def _fetch_updates(self) -> None:
        if self.session.has_updates(every=POLL_SECONDS / 2):
            self.flush(force=True)

    def flush_soon(self) -> None:
        if not self._linger.entry:
            self._lingering = self._outbox.added
            self._linger.set(_LINGER_SECONDS)

    def _send_lingering(self) -> None:
        if self._over():
            return
        if self._outbox.taken < self._lingering or self.session.logs:
            # One at a time, or a step that logs all through an outage would park a thread for each line.
            if not self._has_sender:
                self._has_sender = True
                self._in_background(self._send_unawaited)
        elif not self._outbox.empty():
            self.flush_soon()

    def _send_unawaited(self) -> None:
        try:
            self.flush(force=bool(self.session.logs))
        finally:
            self._has_sender = False
        if not self._over() and (self.session.logs or not self._outbox.empty()):
            self.flush_soon()

    def _send_due_refreshes(self) -> None:
        self._consume_refresh_wake()
        while not self._over() and (seconds := self._seconds_until_next_refresh(time.time())) is not None:
            if seconds > 0:
                self._refresh.set(seconds)
                return
            self.flush(force=True)

    def _in_background(self, action: Callable[[], None]) -> None:
        _senders.submit(self._context.copy().run, action)

    def _over(self) -> bool:
        return self._checkpointing_failed.is_set() or self._checkpointing_stopped.is_set()

    def _collect_checkpoint_batch(self) -> list[QueuedOperation]:
        if not self._batch_wanted:
            raise _OneBatchSent
        self._batch_wanted = False
        batch, size = _Batch(), 0
        while not self._outbox.empty() and len(batch) < _BATCH_UPDATES and size < _BATCH_CHARS:
            batch.append(item := self._outbox.get_nowait())
            size += len(item.operation_update.payload or "") if item.operation_update else 0
        if self._pending_refreshes:
            self._add_due_refreshes(batch, time.time())  # type: ignore[arg-type]
        return batch or [QueuedOperation(None)]

    def checkpoint_batches_forever(self) -> None:
        """The SDK calls this, in a context that names the invocation, as the body of its background thread."""
        self._context = contextvars.copy_context()

    checkpoint_batches_forever.returns_at_once = True  # type: ignore[attr-defined]

    def stop_checkpointing(self) -> None:
        super().stop_checkpointing()
        with self._sending:
            super().checkpoint_batches_forever()  # stopped, it only releases whoever waits for a refresh
            self.session.unsent += [item.operation_update for item in self._drain_unsent_operations()]
        self._linger.cancel()
        self._refresh.cancel()

    def close(self) -> None:
        self.session.stay.end()
        step_connections.release()
        super().close()
        step_connections.release_other_threads()

    def wrap_user_function(
        self, user_function: Callable[..., Any], operation_identifier: OperationIdentifier, *more: Any, **options: Any
    ) -> Callable[..., Any]:
        if self._plugin_executor.has_plugins:
            user_function = super().wrap_user_function(user_function, operation_identifier, *more, **options)
        if operation_identifier.operation_type is not OperationType.STEP:
            return functools.partial(self.session.run_context, operation_identifier, user_function)
        if self.session.must_ask_before(operation_identifier.operation_id):
            self._send_now(force=True)
        return functools.partial(self.session.run_step, operation_identifier.operation_id, user_function)
