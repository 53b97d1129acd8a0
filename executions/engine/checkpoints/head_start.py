"""Letting steps begin without asking the database, and yet none after a stop or pause has been answered.

An invocation that has just heard that its execution is running may begin a step unasked, which saves a round trip for
every step. In return, whoever stops or pauses it waits for that permission to lapse before answering.
"""

import threading
import time

from django.db import transaction

from executions.models import Execution

# From when the invocation asked. A reply can take any time to reach it, so counting from there would promise nothing.
SECONDS = 0.065
# For the few instructions between an invocation's look at the clock and the step's body.
_MARGIN_SECONDS = 0.01


class _Thread(threading.local):
    began_waiting = float("-inf")


_thread = _Thread()


def wait_out(execution: Execution) -> None:
    """Call it in the transaction that stops or pauses the execution. The wait follows the commit, so holds no lock."""
    changed_at = time.monotonic()

    def wait() -> None:
        if _thread.began_waiting < changed_at:  # one wait serves all the executions of a transaction
            _thread.began_waiting = time.monotonic()
            time.sleep(SECONDS + _MARGIN_SECONDS)

    if execution.token and execution.durable:
        transaction.on_commit(wait)
