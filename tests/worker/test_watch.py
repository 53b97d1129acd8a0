"""When a worker kills a sandbox whose invocation it no longer holds."""

import os
from types import SimpleNamespace

import pytest

from executions.models import Execution
from executions.worker import invoke, watch
from tests.support.runs import Run


def watched(monkeypatch, *messages):
    """The outcome if the sandbox says these while its token is gone. At each None the worker looks at it."""
    monkeypatch.setattr(watch, "_LOOK_SECONDS", 0)
    said = list(messages)
    pipe = SimpleNamespace(
        send=lambda message: None, poll=lambda seconds: bool(said[0] or said.pop(0)), recv=lambda: said.pop(0)
    )
    sandbox = SimpleNamespace(pipe=pipe, pid=os.getpid(), left_over=2**40)
    sandboxes = SimpleNamespace(take=lambda function: sandbox, give_back=lambda _: None, kill=lambda _: None)
    return watch.watch(watch.Running(Execution(timeout=900), cancelled=True), None, sandboxes)


def test_a_sandbox_that_has_ended_its_invocation_is_left_to_admit_the_next_execution(monkeypatch):
    assert watched(monkeypatch, ("returned",), None, ("done", False, 0)) is None


@pytest.mark.parametrize("first", [None, ("returned",)])
def test_one_that_is_still_in_its_handler_or_takes_too_long_is_killed(monkeypatch, first):
    monkeypatch.setattr(watch, "_FINISH_SECONDS", 0)
    assert watched(monkeypatch, first, None, ("done", False, 0)).error["ErrorType"] == "Runtime.Killed"


def test_the_sandbox_says_so_before_it_gives_up_its_token(engine):
    engine.function(lambda event, context: 1, name="job")
    run, tokens = Run.start("job"), []
    claimed, handler = engine.claim(), engine.functions["job", "$LATEST"].handler
    invoke.run(claimed, handler, engine.database, lambda: False, lambda: tokens.append(run.row.token))
    assert (tokens, run.result) == ([claimed.token], 1)
