"""HTTP calls that wait for an execution to end. Each holds a thread, so both APIs share one limit on them."""

import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.http import HttpRequest

from executions.engine import waiting
from executions.errors import Refused
from executions.models import Execution

LIMIT = 500
server_stopping = threading.Event()
_slots = threading.BoundedSemaphore(LIMIT)


class TooManyWaiting(Refused):
    http_status = 429
    lambda_name = "TooManyRequestsException"


@contextmanager
def slot() -> Iterator[None]:
    """Take it before starting anything, so that a refused caller can safely try again."""
    if not _slots.acquire(blocking=False):
        raise TooManyWaiting(f"{LIMIT} calls are already waiting for results. Try again shortly, or do not wait.")
    try:
        yield
    finally:
        _slots.release()


def until_ended(request: HttpRequest, execution: Execution, seconds: float) -> Execution:
    """The execution once it has ended, the time is up, the caller has hung up or the server is stopping."""
    if execution.ended:
        return execution
    return waiting.until_ended(execution.id, seconds, lambda: server_stopping.is_set() or _has_hung_up(request))


def until_outcome(request: HttpRequest, execution: Execution, seconds: float) -> Execution:
    """The same for a caller that wants the result, which comes from the last execution of a chain."""
    if execution.ended and not execution.continued_as:
        return execution
    return waiting.until_outcome(execution.id, seconds, lambda: server_stopping.is_set() or _has_hung_up(request))


def _has_hung_up(request: HttpRequest) -> bool:
    """SDKs give up after a minute and call again, so their dead calls must not keep a slot."""
    if disconnected := request.META.get("waitress.client_disconnected"):
        return bool(disconnected())
    # A host project may be served by gunicorn. A waiting client sends nothing, so anything to read is the end.
    if (caller := request.META.get("gunicorn.socket")) is None:
        return False
    watcher = select.poll()
    try:
        watcher.register(caller, select.POLLIN)
    except ValueError:  # the call has just ended, and its socket is closed
        return True
    return bool(watcher.poll(0))
