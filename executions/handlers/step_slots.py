"""The slots that bound how many of a worker's steps are connected to a database at once.

The worker lends them in order of asking. A slot is an open channel to it, so a sandbox that is killed frees its own.
"""

import select
import threading
from collections.abc import Callable

from executions import conf
from executions.database import relay
from executions.database.channel import Channel

_LOOK_SECONDS = 0.5


def count() -> int:
    return conf.number("DURABLE_STEP_CONNECTIONS", 10)


class Slots:
    """One sandbox's side of it."""

    def __init__(self) -> None:
        # One sandbox leaves a quarter of them for the others.
        self._share = threading.Semaphore(max(1, count() * 3 // 4))
        self._over_share: set[int] = set()  # the threads that wait for that

    def take(self, give_up: Callable[[], bool] | None) -> Channel | None:
        """Waits for a slot, unless `give_up` comes true first."""
        if not self._within_share(give_up):
            return None
        taken = channel = None
        try:
            channel = relay.open_channel()
            channel.send(("take slot",))
            granted = select.poll()
            granted.register(channel.socket, select.POLLIN)
            while give_up and not granted.poll(_LOOK_SECONDS * 1000):
                if give_up():
                    return None
            channel.receive()
            return (taken := channel)
        finally:
            if taken is None:
                self.give_back(channel)

    def _within_share(self, give_up: Callable[[], bool] | None) -> bool:
        if self._share.acquire(blocking=False):
            return True
        self._over_share.add(threading.get_ident())
        try:
            while not self._share.acquire(timeout=_LOOK_SECONDS if give_up else None):
                if give_up and give_up():
                    return False
            return True
        finally:
            self._over_share.remove(threading.get_ident())

    def is_wanted(self, slot: Channel) -> bool:
        return bool(self._over_share) or slot.ask("slot is wanted")

    def give_back(self, slot: Channel | None) -> None:
        if slot is not None:
            slot.close()
        self._share.release()
