"""A @durable_function still runs against another service, with neither Django nor this engine."""

import subprocess
import sys

from tests.support.product import ROOT

PROGRAM = """
import asyncio, dataclasses, sys
from aws_durable_execution_sdk_python import execution, lambda_service as sdk
from durable_admin import durable_function

@dataclasses.dataclass
class Seat:
    row: int

@durable_function
def flow(event, context):
    seat = context.run_in_child_context(lambda child: child.step(lambda: asyncio.sleep(0, Seat(7))))
    print(seat, context.now().tzinfo)
    context.step(print, undo=print)

class Service:
    def checkpoint(self, **request):
        return sdk.CheckpointOutput("token", sdk.CheckpointUpdatedExecutionState([]))

state = execution.InitialExecutionState([], "")
reply = flow(execution.DurableExecutionInvocationInputWithClient("arn/1", "token", state, Service()), None)
print(reply["Error"]["ErrorMessage"], "django" in sys.modules)
"""


def test_types_async_steps_and_time_work_and_the_rest_says_what_it_needs():
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == [
        "Seat(row=7) UTC",
        "A step's undo works only when a Durable Admin worker runs the handler, and not on Lambda. False",
    ], done.stderr
