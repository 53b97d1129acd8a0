from aws_durable_execution_sdk_python.config import StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryPresets

from durable_admin import durable_function, register
from executions.engine.retrying.retry import Request
from executions.formats import payloads
from executions.functions import registry
from executions.services import actions
from executions.worker.inline import Inline
from tests.support.runs import ADMIN, Run

NO_RETRY = StepConfig(retry_strategy=RetryPresets.none())
AT_MOST_ONCE = StepConfig(retry_strategy=RetryPresets.none(), step_semantics=StepSemantics.AT_MOST_ONCE_PER_RETRY)


class Engine(Inline):
    def function(self, handler=None, /, **options):
        """`@durable_function`, registered with this engine alone."""
        if handler is None:
            return lambda decorated: self.function(decorated, **options)
        return self._adopt(durable_function(handler, **options))

    def register(self, handler, **options):
        return self._adopt(register(handler, **options))

    def _adopt(self, handler):
        self.add([registry.registered.pop()])
        return handler

    def start(self, function, input=payloads.ABSENT, **options):
        """Starts it and does what is due now, without moving the clock."""
        run = Run.start(function, input, **options)
        self.settle()
        return run

    def complete(self, function, input=payloads.ABSENT, **options):
        """Starts it and skips through its waits."""
        run = Run.start(function, input, **options)
        self.run(run.id)
        return run

    def retry(self, run, **request):
        actions.retry(ADMIN, run.id, request=Request(**request))
        self.run(run.id)

    def answer(self, run, result=None):
        """Approves its one waiting callback."""
        (callback,) = run.callbacks
        actions.succeed_callback(ADMIN, callback, result)
        self.settle()
