from types import SimpleNamespace

import pytest

from tests.support.engine import NO_RETRY
from tests.support.runs import Run


@pytest.fixture
def imports(engine):
    """`imports.declare(max_per_key=1)`, and then `imports.start("a")`: it begins, and waits for an answer."""
    begun = []

    def handler(event, context):
        context.step(lambda: begun.append(event["name"]), name="begin", config=NO_RETRY)
        return context.create_callback(name="done").result()

    def declare(**options):
        engine.function(handler, **{"name": "import", "concurrency_key": "tenant", "execution_timeout": 600} | options)

    def add(name, tenant="acme", **options):
        """Starts it while no worker is looking."""
        return Run.start("import", {"name": name, "tenant": tenant}, name=name, **options)

    def start(*arguments, **options):
        run = add(*arguments, **options)
        engine.settle()
        return run

    return SimpleNamespace(declare=declare, add=add, start=start, begun=begun)
