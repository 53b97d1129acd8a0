"""The product's settings, for processes under the fault suite: every message to the broker is sent twice."""

import faulthandler
import signal

from kombu import Producer

from durable_admin.settings import *  # noqa: F403

faulthandler.register(signal.SIGUSR2, chain=False)  # asks a process that hangs where its threads are
_publish = Producer.publish


def _publish_twice(*arguments, **options):
    _publish(*arguments, **options)
    return _publish(*arguments, **options)


Producer.publish = _publish_twice
