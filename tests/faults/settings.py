"""The product's settings, for processes under the fault suite: every message to the broker is sent twice."""

import faulthandler
import signal

from kombu import Producer

from durable_admin.settings import *  # noqa: F403

faulthandler.register(signal.SIGUSR2, chain=False)  # asks a process that hangs where its threads are
_publish = Producer.publish


def _stall_renewals(*_):
    """Until the gate opens, this worker renews no lease, though it goes on serving its sandboxes."""
    from executions.engine import leases
    from tests.faults import effects

    renew = leases.renew

    def late(claimed):
        effects.wait_at("renewals")
        return renew(claimed)

    leases.renew = late


signal.signal(signal.SIGUSR1, _stall_renewals)


def _publish_twice(*arguments, **options):
    _publish(*arguments, **options)
    return _publish(*arguments, **options)


Producer.publish = _publish_twice
