"""The test plays a remote handler's SDK."""

from types import SimpleNamespace

import pytest

from executions import limits
from executions.database import clock, sql
from executions.engine import children
from executions.engine.checkpoints import invocation, remote_checkpoint
from executions.engine.ending import Outcome
from executions.models import Operation
from executions.services import actions
from tests.support.lambda_api import lambda_client, new_key, refusal
from tests.support.runs import ADMIN, Run


def update(kind, action, id, **members):
    return {"Id": id, "Name": id, "Type": kind, "Action": action, **members}


def step(action, id="charge", **members):
    return update("STEP", action, id, **members)


WAIT = update("WAIT", "START", "nap", WaitOptions={"WaitSeconds": 2})


class Handler:
    def __init__(self, aws, engine):
        self._aws, self._engine = aws, engine
        self.run = Run.start("echo", "input")
        self.claim()

    def claim(self):
        self.claimed = self._engine.claim()
        self.token = remote_checkpoint.token_for(self.claimed)

    @property
    def members(self):
        return {"DurableExecutionArn": self.claimed.arn, "CheckpointToken": self.token}

    def send(self, *updates):
        """The status of each operation in the reply."""
        reply = self._aws.checkpoint_durable_execution(**self.members, Updates=updates)
        self.token = reply.get("CheckpointToken")
        return {row["Id"]: row["Status"] for row in reply["NewExecutionState"]["Operations"]}


@pytest.fixture
def handler(aws, engine):
    return Handler(aws, engine)


def is_stale(call, **members):
    name, _, message = refusal(call, **members)
    return name == "InvalidParameterValueException" and message.startswith("Invalid checkpoint token")


def test_a_token_is_consumed_but_a_repeat_gets_the_same_answer(aws, handler):
    request = handler.members | {"Updates": [step("START"), step("SUCCEED", Payload="1")], "ClientToken": "one"}

    first, again = (aws.checkpoint_durable_execution(**request) for _ in range(2))

    assert first["CheckpointToken"] == again["CheckpointToken"] != handler.token
    assert first["NewExecutionState"] == again["NewExecutionState"]
    assert is_stale(aws.checkpoint_durable_execution, **request | {"Updates": [WAIT]})
    assert is_stale(aws.checkpoint_durable_execution, **request | {"ClientToken": "two"})
    assert is_stale(aws.get_durable_execution_state, **handler.members)
    assert handler.run.history == ["ExecutionStarted", "StepStarted", "StepSucceeded"]


def test_only_the_present_invocations_token_works(aws, engine, handler):
    other, lost = Handler(aws, engine), handler.members
    invocation.close(handler.claimed, Outcome("INTERRUPTED"))
    handler.claim()

    for token in (lost["CheckpointToken"], other.token, "AAAA", "é"):
        assert is_stale(aws.checkpoint_durable_execution, **lost | {"CheckpointToken": token})
    assert handler.send(WAIT) == {"nap": "STARTED"}


def test_a_token_needs_a_key_that_sees_data(handler):
    blind = lambda_client(new_key(sees_data=False))

    assert refusal(blind.get_durable_execution_state, **handler.members)[1] == 403
    assert refusal(blind.checkpoint_durable_execution, **handler.members)[1] == 403


@pytest.mark.parametrize(
    ("illegal", "cause"),
    [
        (step("START", "done"), "it is SUCCEEDED"),
        (step("FAIL", "done"), "it is SUCCEEDED"),
        (step("START", "running"), "started already"),
        (step("CANCEL", "running"), "no action CANCEL"),
        (step("RETRY", "running"), "delay"),
        (step("SUCCEED", "running", Error={"ErrorType": "Both"}), "with an Error"),
        (step("SUCCEED", "running", Payload="x" * (limits.OPERATION_BYTES + 1)), "limit"),
        (step("START", ParentId="absent"), "not a context"),
        (update("CONTEXT", "SUCCEED", "running"), "another type"),
        (update("CALLBACK", "SUCCEED", "own"), "no action SUCCEED"),
        (update("WAIT", "START", "nap"), "delay"),
        (update("CHAINED_INVOKE", "START", "call"), "ChainedInvokeOptions"),
        (update("EXECUTION", "SUCCEED", "end"), "must be the last"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_illegal_update_takes_its_whole_checkpoint_with_it(aws, handler, illegal, cause):
    handler.send(step("SUCCEED", "done"), step("START", "running"))
    before = handler.run.history

    name, _, message = refusal(
        aws.checkpoint_durable_execution, **handler.members, Updates=[step("START", "a"), illegal, step("START", "b")]
    )

    assert (name, cause in message) == ("InvalidParameterValueException", True), message
    assert handler.run.history == before
    assert handler.send(step("SUCCEED", "running")) == {"running": "SUCCEEDED"}


@pytest.mark.parametrize("text", ["\x00", "\ud800"])
def test_odd_text_is_recorded_or_fails_only_its_operation(handler, text):
    handler.send(
        step("FAIL", Name=text, Error={"ErrorMessage": text}),
        update("CHAINED_INVOKE", "START", "name", ChainedInvokeOptions={"FunctionName": text}),
        update("CHAINED_INVOKE", "START", "input", Payload=text, ChainedInvokeOptions={"FunctionName": "echo"}),
    )
    clock.advance(children.GRACE.total_seconds())

    assert handler.send() == {"name": "FAILED", "input": "FAILED"}
    assert handler.run.operation(text).error == {"ErrorMessage": text}


def test_an_empty_checkpoint_fires_timers_and_brings_updates_once(handler):
    handler.send(WAIT, update("CALLBACK", "START", "approval"))
    actions.succeed_callback(ADMIN, handler.run.callbacks[0], "1")
    assert handler.send() == {"approval": "SUCCEEDED"}
    clock.advance(3)

    assert handler.send() == {"nap": "SUCCEEDED"}
    assert handler.send() == {}


def test_a_steps_checkpoint_loads_no_other_operation(handler, monkeypatch):
    handler.send(*[update("CALLBACK", "START", f"open-{number}") for number in range(50)], step("START"))
    loaded, read = [], sql.read
    monkeypatch.setattr(sql, "read", lambda model, rows: loaded.extend([model] * len(rows)) or read(model, rows))
    monkeypatch.setattr(clock, "now", lambda: handler.claimed.invoked_at)

    handler.send(step("SUCCEED"))

    assert loaded.count(Operation) == 1


def test_state_pages_leave_out_the_children_of_finished_contexts(aws, handler):
    for name, replayed in (("small", False), ("large", True)):
        handler.send(update("CONTEXT", "START", name), step("SUCCEED", f"in-{name}", ParentId=name))
        handler.send(update("CONTEXT", "SUCCEED", name, ContextOptions={"ReplayChildren": replayed}))

    for size in (1, 2, 100):
        pages = aws.get_paginator("get_durable_execution_state").paginate(**handler.members, MaxItems=size)
        own, *rest = (row for page in pages for row in page["Operations"])
        assert own["ExecutionDetails"] == {"InputPayload": '"input"'}
        assert [row["Id"] for row in rest] == ["small", "large", "in-large"]


def test_the_executions_own_update_ends_it(aws, handler):
    request = handler.members | {"Updates": [update("EXECUTION", "SUCCEED", "end", Payload="7")], "ClientToken": "one"}

    assert all("CheckpointToken" not in aws.checkpoint_durable_execution(**request) for _ in range(2))
    invocation.close(handler.claimed, Outcome("SUCCEEDED", ""))

    assert handler.run.result == 7
    assert handler.run.history == ["ExecutionStarted", "InvocationCompleted", "ExecutionSucceeded"]


def test_a_pause_withholds_the_token_only_when_every_step_has_reported(engine, handler):
    handler.send(step("START", "first"))
    actions.pause(ADMIN, handler.run.id)

    handler.send(step("START", "second"))
    handler.send(step("SUCCEED", "first"))
    assert handler.token
    assert handler.run.status == "PAUSING"
    handler.send(step("SUCCEED", "second"))
    assert (handler.token, handler.run.status) == (None, "PAUSED")

    actions.resume(ADMIN, handler.run.id)
    invocation.close(handler.claimed, Outcome("PENDING"))
    assert engine.claim().crashes == 0


def test_a_pause_wins_over_a_map_that_begins_a_step_in_every_checkpoint(handler, monkeypatch):
    holds = []
    monkeypatch.setattr("executions.lambda_api.checkpoints.time", SimpleNamespace(sleep=holds.append))
    handler.send(step("START", "a"), step("START", "b"))
    actions.pause(ADMIN, handler.run.id)
    clock.advance(60)

    handler.send(step("SUCCEED", "a"), step("START", "c"))
    assert holds == [10]
    handler.send(step("SUCCEED", "b"), step("SUCCEED", "c"), step("START", "d"))

    assert (handler.token, handler.run.status) == (None, "PAUSED")
    assert {row.id: row.status for row in handler.run.operations} == dict.fromkeys("abc", "SUCCEEDED")


def test_after_a_stop_a_running_step_is_heard_and_no_new_one_begins(handler):
    handler.send(step("START", "first"), step("START", "second"))
    actions.stop(ADMIN, handler.run.id)

    handler.send(step("SUCCEED", "first", Payload="1"))
    assert handler.token
    handler.send(step("START", "third"))

    assert handler.token is None
    assert [(row.id, row.status) for row in handler.run.operations] == [("first", "SUCCEEDED"), ("second", "STARTED")]
    assert handler.run.history[-1] == "ExecutionStopped"
