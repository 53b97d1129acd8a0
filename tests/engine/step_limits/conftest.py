import threading
from collections import defaultdict

import pytest

from durable_admin import Limit
from executions.database import clock
from tests.support.browser import chromium, site, tab  # noqa: F401
from tests.support.engine import AT_MOST_ONCE
from tests.support.runs import Run
from tests.support.threads import in_thread
from tests.support.waiting import eventually


class Provider:
    """A service that limited steps call, from the function `job`. A call can be kept running until it is let go."""

    def __init__(self, engine):
        self.engine, self.calls, self.running = engine, [], set()
        self._gates, self._invocations = defaultdict(threading.Event), {}

    def allows(self, **bounds):
        self.limit = Limit("model", **bounds)
        self.function("job")

    def function(self, name):
        def job(event, context):
            limit = self.limit.for_key(event["tenant"]) if "tenant" in event else self.limit
            config = AT_MOST_ONCE if event.get("once") else None
            return context.step(lambda: self.call(event["who"]), name="call", config=config, limit=limit)

        self.engine.function(job, name=name)

    def call(self, who):
        self.calls.append((who, clock.estimate().timestamp()))
        if who in self._gates:
            self.running.add(who)
            self._gates[who].wait()
            self.running.discard(who)
        return who

    @property
    def callers(self):
        return [who for who, _ in self.calls]

    def start(self, who, function="job", priority=None, **event):
        return self.engine.start(function, {"who": who, **event}, priority=priority)

    def hold(self, who, **event):
        """Starts an execution whose call runs until `let_go`."""
        self._gates[who].clear()
        run = Run.start("job", {"who": who, **event})
        self._invocations[who] = in_thread(self.engine.invoke, self.engine.claim())
        eventually(lambda: who in self.running and run.operation("call"))
        return run

    def let_go(self, who):
        self._gates.pop(who).set()
        self._invocations.pop(who).result(60)


@pytest.fixture
def provider(engine):
    yield (provider := Provider(engine))
    for who in list(provider._invocations):
        provider.let_go(who)


def most_in_a_window(moments, seconds):
    return max(sum(first <= moment < first + seconds for moment in moments) for first in moments)
