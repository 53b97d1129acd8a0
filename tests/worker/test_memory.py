"""No execution pays for the memory that an earlier one left in its sandbox."""

import pytest

from tests.support.runs import Run

HANDLERS = """
import os, time
import psutil
from durable_admin import register

MB, leaked = 1024 * 1024, []
LOADED = psutil.Process().memory_info().rss

def leak(megabytes, context):
    leaked.append(b"x" * megabytes * MB)
    return os.getpid()

def fill(megabytes, context):
    held = b"x" * (megabytes * MB - LOADED)
    time.sleep(1)  # the worker looks five times a second
    return os.getpid()

register(lambda event, context: globals()[event[0]](event[1], context), name="hungry", durable=False)
"""


@pytest.fixture
def call(launch):
    (launch.folder / "hungry.py").write_text(HANDLERS)
    launch("worker", "--functions=hungry.py", "--concurrency=1", environment={"DURABLE_SANDBOX_MEMORY_MB": "800"})
    return lambda *event: Run.start("hungry", event).ended()


def test_what_is_left_over_is_not_charged_and_a_grown_sandbox_is_replaced(call):
    warm = call("leak", 60).result
    assert call("fill", 770).result == warm
    assert call("leak", 60).result == warm
    assert call("leak", 0).result != warm
    assert call("fill", 900).error["ErrorType"] == "Runtime.OutOfMemory"
