import os
import time

import pytest


def eventually(condition, seconds=60, what=None):
    """The condition's first true value. The limit is only there to end a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what or condition}"
        time.sleep(0.03)
    return value


def missing(what):
    """Skip for want of something on this machine. In CI, which installs everything, that is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")
