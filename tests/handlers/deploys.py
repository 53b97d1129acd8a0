"""Handlers written to real files, as identity needs, each deployed over the one before."""

import itertools

from executions.functions import registry
from executions.handlers import step_scope
from executions.services import actions
from tests.support.runs import ADMIN

_MODULE = """
from functools import partial
from aws_durable_execution_sdk_python import durable_step
from durable_admin import durable_function, request_approval

ran = []
interrupt = lambda: ""

def work(name):
    return lambda *arguments: ran.append(name) or name

charge, check_fraud, ship, send, send_v2, refund = map(work, "charge check_fraud ship send send_v2 refund".split())

@durable_step
def prepared(step, function, *arguments):
    return function()

def helper(context, function):
    return context.step(function)

def wrapping_helper(context, function):
    return context.step(lambda: function())
{above}
@durable_function(name="flow", version={version})
def flow(event, context):
    {body}
"""


def source(*lines, above="", version=1):
    return _MODULE.format(body="\n    ".join(lines or ["pass"]), above=above, version=version)


class Deploys:
    def __init__(self, engine, folder):
        self.engine, self._folder, self._numbers = engine, folder, itertools.count()
        self.ran = []

    def load(self, *lines, **options):
        """Each from a folder of its own. `interrupt()` in a step pauses the execution."""
        path = self._folder / f"release-{next(self._numbers)}" / "app.py"
        path.parent.mkdir()
        path.write_text(text := source(*lines, **options))
        exec(compile(text, path, "exec"), module := {"__name__": "app"})
        module.update(ran=self.ran, interrupt=self._pause)
        return registry.registered.pop()

    def _pause(self):
        actions.pause(ADMIN, step_scope.current.get().execution_id)
        return ""

    def deploy(self, *lines, **options):
        self.engine.add([self.load(*lines, **options)])

    def start(self, *lines, **options):
        self.deploy(*lines, **options)
        return self.engine.start("flow")

    def resume(self, run, *lines, **options):
        self.deploy(*lines, **options)
        actions.resume(ADMIN, run.id)
        self.engine.settle()
