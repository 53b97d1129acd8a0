"""The SDK's ExecutionState, without its two waits and its thread hand-offs.

As it comes, a checkpoint is queued for a background thread, which waits 1 ms for company, and that thread notices the
end of the invocation 100 ms late. Here the thread that needs an answer sends the queue itself, so concurrent branches
still share a commit. What nobody waits for is sent by an alarm, so an invocation has no background thread.
"""

import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aws_durable_execution_sdk_python import lambda_service as sdk
from aws_durable_execution_sdk_python.exceptions import BackgroundThreadError, OrphanedChildException
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.state import CheckpointedResult, ExecutionState

from executions.engine.checkpoints.updates import Update
from executions.handlers import step_connections
from executions.handlers.sdk import convert
from executions.handlers.sdk.alarms import Alarm
from executions.handlers.sdk.outbox import Outbox
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.waiting_branches import POLL_SECONDS, WaitingBranches
from executions.models import Operation

# How long a START or a log line waits for a checkpoint to ride along with.
_LINGER_SECONDS = 0.04
# Unbounded, so that invocations whose writes have to wait hold up no others.
_senders = ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="durable-checkpoints")


class _Refreshes(list[Any]):
    add = list.append


class DirectState(ExecutionState):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.session: Session = arguments["service_client"]
        self._has_plugins = self._plugin_executor.has_plugins
        self._context = contextvars.copy_context()
        self._linger = Alarm(self._send_lingering)
        self._linger_until = self._added_at_last_alarm = 0.0
        self._refresh = Alarm(lambda: self._in_background(self._send_due_refreshes))
        self._outbox = Outbox(self.flush_soon, lambda: self._refresh.set(0))
        self._checkpoint_queue = self._outbox  # type: ignore[assignment]
        self._sending = threading.Lock()
        self._has_sender = self._has_failed = self._is_over = False
        # Newer than what the SDK has. It never looks at most of them again, so each is converted when it does.
        self._unconverted: dict[str, Operation] = {}

    # ---- queueing

    def create_checkpoint(self, operation_update: sdk.OperationUpdate | None = None, is_sync: bool = True) -> None:
        if operation_update is None:
            super().create_checkpoint(None, is_sync=False)
            self._send_now()
        elif self.session.admit(update := self.session.read(operation_update), is_sync):
            self.queue(update, operation_update)
            if is_sync or update.awaits_reply:
                self._await_reply(update)

    def start_if_new(self, step: OperationIdentifier) -> bool:
        """Start an at-least-once step as the SDK would. False leaves it to the SDK, which has more to see to."""
        if self._has_plugins or step.operation_id in self._unconverted or step.operation_id in self._operations:
            return False
        name, sub_type = str(step.name or ""), str(step.sub_type)
        update = Update(step.operation_id, "STEP", "START", step.parent_id or "", name, sub_type)
        self.session.admit(update, False)
        self._queue_step(update)
        if update.awaits_reply:
            self._await_reply(update)
        return True

    def queue(self, update: Update, sent: sdk.OperationUpdate) -> None:
        """`update` is what the session has admitted for `sent`."""
        try:
            if update.type == "STEP" and not self._has_plugins:
                self._queue_step(update)
            else:
                object.__setattr__(sent, "admitted", update)
                super().create_checkpoint(sent, is_sync=False)
        except OrphanedChildException:
            if update.reports_step:
                # Its map or parallel went on without it, but the work is done and a retry must not repeat it.
                update.late = True
                with self._completion_lock:
                    self._outbox.add(update)
                self.flush()
            raise

    def _queue_step(self, update: Update) -> None:
        """All that the SDK's `create_checkpoint` does for a step that no plugin hears of."""
        with self._completion_lock, self._parent_done_lock:
            if update.parent_id:
                self._parent_to_children.setdefault(update.parent_id, set()).add(update.id)
            if update.id in self._parent_done:
                raise OrphanedChildException("Its context has ended without it.", operation_id=update.id)
            if self._has_failed:
                self._checkpointing_failed.wait()  # raises the failure
            self._outbox.add(update)

    # ---- sending

    def _await_reply(self, update: Update) -> None:
        self._send_now()
        if self._has_plugins:
            self._plugin_executor.claim_end_hook(update.id, waiter=True)
        self.session.confirm(update)

    def _send_now(self, *, force: bool = False) -> None:
        self.session.refuse_to_wait_for_own_transaction()
        self.flush(force=force)
        if self._has_failed:
            self._checkpointing_failed.wait()

    def flush(self, *, force: bool = False) -> None:
        """Returns once all that is queued now has been sent, or sending has failed."""
        ticket = self._outbox.added
        with self._sending:
            while (force or self._outbox.taken < ticket) and not self._is_over:
                force = False
                self._send_batch()

    def _send_batch(self) -> None:
        self._linger_until = 0
        updates, failure = self._outbox.take_batch(), None
        refreshes: Any = _Refreshes()
        if self._pending_refreshes:
            self._add_due_refreshes(refreshes, time.time())
        try:
            self._publish(self.session.checkpoint(updates))
        except Exception as error:
            failure = BackgroundThreadError("The checkpoint failed.", error)
            with self._completion_lock:
                self._checkpointing_failed.set(failure)
                self._has_failed = self._is_over = True
                self._outbox.take_all()
                refreshes += self._drain_pending_refreshes()
        for refresh in refreshes:
            refresh.completion_event.set(failure)

    # ---- what the replies bring

    def _publish(self, changed: list[Operation]) -> None:
        if not self._has_plugins:
            with self._operations_lock:
                for row in changed:
                    if not row.discarded:
                        self._unconverted[row.id] = row
            return
        before, plugins = self.operations, self._plugin_executor
        updated = [convert.operation(row) for row in changed if not row.discarded]
        self.fetch_paginated_operations(
            updated, "", None, functools.partial(plugins.record_end_hooks, waited_for=set())
        )
        plugins.record_change(updated, self.operations, before)

    def _convert(self, operation_ids: Iterable[str]) -> None:
        with self._operations_lock:
            for operation_id in list(operation_ids):
                if row := self._unconverted.get(operation_id):
                    self._operations[operation_id] = convert.operation(row)
                    del self._unconverted[operation_id]

    @property
    def operations(self) -> dict[str, sdk.Operation]:
        self._convert(self._unconverted)
        return super().operations

    def get_checkpoint_result(self, checkpoint_id: str, *, claim_end_hook: bool = True) -> CheckpointedResult:
        if checkpoint_id in self._unconverted:
            self._convert([checkpoint_id])
        return super().get_checkpoint_result(checkpoint_id, claim_end_hook=claim_end_hook)

    # ---- what nobody waits for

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
        self._linger_until = self._linger_until or time.monotonic() + _LINGER_SECONDS
        if not self._linger.entry:
            self._linger.set(_LINGER_SECONDS)

    def _send_lingering(self) -> None:
        if self._is_over:
            return
        was_busy, self._added_at_last_alarm = self._outbox.added > self._added_at_last_alarm, self._outbox.added
        if not (self._outbox.items or self.session.logs):
            if was_busy:  # its next step would set the alarm again, and have to wake this thread for that
                self._linger.set(_LINGER_SECONDS)
        elif (seconds := self._linger_until - time.monotonic()) > _LINGER_SECONDS / 10:
            self._linger.set(seconds)
        elif not self._has_sender:  # or a step that logs all through an outage would park a thread for each line
            self._has_sender = True
            self._in_background(self._send_unawaited)

    def _send_unawaited(self) -> None:
        try:
            self.flush(force=bool(self.session.logs))
        finally:
            self._has_sender = False
        if not self._is_over and (self.session.logs or self._outbox.items):
            self.flush_soon()

    def _send_due_refreshes(self) -> None:
        self._consume_refresh_wake()
        while not self._is_over and (seconds := self._seconds_until_next_refresh(time.time())) is not None:
            if seconds > 0:
                self._refresh.set(seconds)
                return
            self.flush(force=True)

    def _in_background(self, action: Callable[[], None]) -> None:
        _senders.submit(self._context.copy().run, action)

    # ---- the invocation's beginning and end

    def checkpoint_batches_forever(self) -> None:
        """The SDK calls this, in a context that names the invocation, as the body of its background thread."""
        self._context = contextvars.copy_context()

    checkpoint_batches_forever.returns_at_once = True  # type: ignore[attr-defined]

    def stop_checkpointing(self) -> None:
        self._is_over = True
        super().stop_checkpointing()
        with self._sending:
            super().checkpoint_batches_forever()  # stopped, it only releases whoever waits for a refresh
            self.session.unsent += self._outbox.take_all()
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
        if self._has_plugins:
            user_function = super().wrap_user_function(user_function, operation_identifier, *more, **options)
        if operation_identifier.operation_type is not sdk.OperationType.STEP:
            return functools.partial(self.session.run_context, operation_identifier, user_function)
        if self.session.must_ask_before(operation_identifier.operation_id):
            self._send_now(force=True)
        return functools.partial(self.session.run_step, operation_identifier.operation_id, user_function)
