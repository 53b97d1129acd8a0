"""What a scheduler does for alerts, on the test's thread and clock."""

import time

from executions.database import clock
from executions.models import Process
from executions.notifications import announcing, incidents
from executions.notifications.sender import Sender


def run_tasks():
    """Announces what is new, and delivers what is due."""
    while announcing.work():
        pass
    sender = Sender()
    while sender.work() or sender.is_sending:
        time.sleep(0.001)


def watch(seconds):
    """Lets this long pass, looking for incidents as often as a scheduler does. Every process stays alive."""
    for _ in range(seconds // incidents.LOOK_SECONDS):
        clock.advance(incidents.LOOK_SECONDS)
        Process.objects.update(seen_at=clock.now())
        incidents.work()
    run_tasks()
