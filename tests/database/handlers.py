"""Steps that use the ORM and an idempotency key, and then wait until the test lets them go."""

import time
from pathlib import Path

from durable_admin import durable_function, idempotent
from executions.models import Function


@idempotent(key="number")
def hold(event):
    before = Function.objects.count()
    Path(event["folder"], f"waiting-{event['number']}").touch()
    while not Path(event["folder"], "go").exists():
        time.sleep(0.5)
    return [before, Function.objects.count()]


def handler(event, context):
    return context.step(lambda: hold(event))


durable_function(handler, name="isolated")
durable_function(handler, name="shared", isolation="thread")
