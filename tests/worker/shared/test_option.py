"""Declaring `isolation`, and what the pages and the API say of it."""

import pytest
from django.urls import reverse

from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.engine.heartbeats import Heartbeat
from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH, error_object
from executions.functions.registry import FunctionError
from executions.models import Process
from executions.presenters.explain import explain
from executions.worker import sharing
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.runs import ADMIN, Run


def test_the_page_and_the_api_show_the_isolation(engine):
    engine.function(lambda event, context: None, name="apart")
    engine.register(lambda event, context: None, name="together", durable=False, isolation="thread")
    admin, api = signed_in("admin"), Api()

    for name, isolation, words in [("apart", "process", "A process for each"), ("together", "thread", "Thread: ")]:
        assert words in admin.get(reverse("durable:function", args=[name])).text
        assert api.get(f"/functions/{name}").json()["versions"][0]["isolation"] == isolation


@pytest.mark.parametrize("isolation", ["threads", None, True])
def test_another_isolation_is_refused(engine, isolation):
    with pytest.raises(FunctionError, match='isolation must be "process" or "thread", not'):
        engine.function(lambda event, context: None, name="unsure", isolation=isolation)


@pytest.mark.parametrize(
    ("cause", "alone", "words"),
    [
        (SHARED_CRASH, True, "that it shared with other invocations crashed"),
        (NEIGHBOUR_KILLED, False, "to end another"),
    ],
)
def test_a_neighbour_is_never_failed_and_shares_again_once_it_has_made_progress(engine, cause, alone, words):
    @engine.function(isolation="thread")
    def patient(event, context):
        context.step(lambda: None)
        context.wait(60)

    run = Run.start("patient")
    for _ in range(6):
        invocation.close(engine.claim(), Outcome("INTERRUPTED", error=error_object(cause, "It was cut short.")))
    Heartbeat(Process.Role.WORKER, concurrency=1, functions=["patient:$LATEST"]).beat()
    assert words in explain(run.row, ADMIN).text

    claimed = engine.claim()
    assert sharing.runs_alone(claimed) == alone
    engine.invoke(claimed)
    assert (run.status, sharing.runs_alone(run.row)) == ("RUNNING", False)
