"""Delivering to every destination at once, so that one that is slow or down holds up no other."""

import logging
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import UTC, datetime, timedelta

from django.db import connections

from executions.database import clock, sql
from executions.database.outages import log_and_continue
from executions.models.notice import Notice
from executions.notifications import deliveries, destinations
from executions.notifications.deliveries import Delivery
from executions.notifications.destinations import Destination

logger = logging.getLogger(__name__)
# How often it checks on the attempts under way, and how often it asks the database for new notices.
CHECK_SECONDS, _LOOK_EVERY = 0.1, timedelta(seconds=0.5)
_QUICK_ANSWER_SECONDS = 0.02
# So a receiver that is down gets one try a second, however many notices wait for it.
_REST_AFTER_A_FAILURE = timedelta(seconds=1)


class Sender:
    """Each destination has at most one attempt under way, on a thread that needs no database connection."""

    def __init__(self) -> None:
        self._under_way: dict[str, tuple[Delivery, Future[str | None]]] = {}
        self._resting_until: dict[str, datetime] = {}
        self._next_look = datetime.min.replace(tzinfo=UTC)

    @property
    def is_sending(self) -> bool:
        return bool(self._under_way)

    def work(self) -> bool:
        """The scheduler's periodic task. It shares its connection with others, so it waits for no slow receiver."""
        if not self._record_finished() and clock.now() < self._next_look:
            return False
        before, again = set(self._under_way), False
        if sql.exists(Notice, "next_attempt_at IS NOT NULL", "destination, next_attempt_at"):
            for destination in filter(self._is_free, destinations.with_approvers()):
                with log_and_continue(f"deliver to {destination.name}"):
                    again |= self._begin(destination)
        self._next_look = clock.now() + (timedelta() if again else _LOOK_EVERY)
        begun = [outcome for name, (_, outcome) in self._under_way.items() if name not in before]
        return again or bool(wait(begun, _QUICK_ANSWER_SECONDS, FIRST_COMPLETED).done)

    def _is_free(self, destination: Destination) -> bool:
        now = clock.now()
        return destination.name not in self._under_way and self._resting_until.get(destination.name, now) <= now

    def _begin(self, destination: Destination) -> bool:
        """Whether to look again at once."""
        if not deliveries.is_due(destination):
            return False
        if (delivery := deliveries.claim(destination)) is None:
            return True
        outcome: Future[str | None] = Future()
        self._under_way[destination.name] = delivery, outcome
        # Not a thread pool, which would keep the scheduler from exiting until a slow receiver had answered.
        threading.Thread(target=_send, args=(delivery, outcome), name=f"send-{destination.name}", daemon=True).start()
        return False

    def _record_finished(self) -> bool:
        """Whether there were any."""
        before = len(self._under_way)
        for name, (delivery, outcome) in list(self._under_way.items()):
            if outcome.done():
                problem = outcome.result()
            elif clock.now() - delivery.began_at > deliveries.LONGEST_ATTEMPT:
                problem = f"No complete answer in {deliveries.LONGEST_ATTEMPT.seconds} s"
            else:
                continue
            deliveries.record(delivery, problem)
            del self._under_way[name]
            if problem is not None:
                self._resting_until[name] = clock.now() + _REST_AFTER_A_FAILURE
        return len(self._under_way) < before


def _send(delivery: Delivery, outcome: Future[str | None]) -> None:
    try:
        outcome.set_result(delivery.send())
    except Exception as error:  # a host project's mail backend may raise anything
        logger.exception("Could not deliver to %s", delivery.first.destination)
        outcome.set_result(f"{type(error).__name__}: see the scheduler's log")
    finally:
        connections.close_all()  # and may use the database
