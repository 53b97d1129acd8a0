"""The SDK's non-public names that executions/handlers relies on. An upgrade that moves one fails here."""

import contextvars
import inspect
import threading

import pytest
from aws_durable_execution_sdk_python import DurableContext, durable_execution, durable_step, execution, state
from aws_durable_execution_sdk_python.concurrency.executor import ConcurrentExecutor
from aws_durable_execution_sdk_python.concurrency.models import BranchEvent
from aws_durable_execution_sdk_python.context import durable_wait_for_callback, durable_with_child_context
from aws_durable_execution_sdk_python.identifier import OperationIdNamespace
from aws_durable_execution_sdk_python.lambda_service import LambdaClient, Operation
from aws_durable_execution_sdk_python.operation.child import ChildOperationExecutor
from aws_durable_execution_sdk_python.operation.step import StepOperationExecutor
from aws_durable_execution_sdk_python.plugin import DurableInstrumentationPlugin, PluginExecutor
from aws_durable_execution_sdk_python.serdes import TypeCodec
from aws_lambda_powertools.utilities.idempotency.base import IdempotencyHandler

from executions.engine.checkpoints import wire
from executions.handlers.identity import origins
from executions.handlers.sdk import convert

SIGNATURES = {
    state.ExecutionState: {
        "create_checkpoint": "self operation_update is_sync",
        "checkpoint_batches_forever": "self",
        "fetch_paginated_operations": "self initial_operations checkpoint_token next_marker before_publish",
        "get_checkpoint_result": "self checkpoint_id claim_end_hook",
        "_add_due_refreshes": "self batch now",
        "_consume_refresh_wake": "self",
        "_seconds_until_next_refresh": "self now",
        "_drain_pending_refreshes": "self",
        "schedule_refresh": "self earliest_check_time",
        "register_branch_pool": "self pool",
        "stop_checkpointing": "self",
        "close": "self",
        "wrap_user_function": "self user_function operation_identifier is_replay_children attempt",
    },
    DurableContext: {
        "from_lambda_context": "state lambda_context replay_status",
        "create_child_context": "self operation_id is_virtual",
        "_create_step_id": "self",
        "_create_step_id_for_logical_step": "self step",
        "_peek_next_operation_id": "self",
        "_replay_aware": "self operation_identifier is_virtual",
        "_operation_replay_aware": "self sub_type name operation_type is_virtual",
        "_set_replay_status_new": "self",
        "_resolve_step_name": "name func",
        "step": "self func name config",
        "wait_for_condition": "self check config name",
        "wait_for_callback": "self submitter name config",
        "run_in_child_context": "self func name config",
        "invoke": "self function_name payload name config",
        "map": "self inputs func name config",
        "parallel": "self functions name config",
    },
    ConcurrentExecutor: {
        "_branch_worker": "self execution_state executor_context events executable",
        "_execute_item_in_child_context": "self executor_context executable",
        "execute": "self execution_state executor_context",
        "replay": "self execution_state executor_context checkpointed_result",
    },
    ChildOperationExecutor: {"__init__": "self func state operation_identifier config", "process": "self"},
    StepOperationExecutor: {
        "__init__": "self func config state operation_identifier context_logger",
        "execute": "self checkpointed_result",
    },
    BranchEvent: {"suspended_until": "index resume_at"},
    TypeCodec: {"encode": "self obj", "decode": "self tag value"},
    OperationIdNamespace: {"__init__": "self prefix", "create_id_for_step": "self step"},
    LambdaClient: {"__init__": "self client", "initialize_client": ""},
    IdempotencyHandler: {"handle": "self is_replay", "_handle_for_status": "self data_record"},  # Powertools'
    PluginExecutor: {
        "claim_end_hook": "self operation_id waiter",
        "record_change": "self updated_operations operations previous_operations",
    },
}
STATE_ATTRIBUTES = """_checkpoint_queue _checkpointing_failed _checkpointing_stopped _completion_lock
    _operations _operations_lock _parent_done _parent_done_lock _parent_to_children _pending_refreshes
    _plugin_executor"""


@pytest.mark.parametrize(("owner", "name"), [(owner, name) for owner, names in SIGNATURES.items() for name in names])
def test_method(owner, name):
    assert list(inspect.signature(getattr(owner, name)).parameters) == SIGNATURES[owner][name].split()


@pytest.mark.parametrize("name", STATE_ATTRIBUTES.split())
def test_state_attribute(name):
    assert name in vars(state.ExecutionState("arn", "token", {}, None, PluginExecutor([])))


def test_context_attribute():
    context = DurableContext.from_lambda_context(state.ExecutionState("arn", "t", {}, None, PluginExecutor([])), None)
    assert (context._step_counter.increment(), context._step_counter.get_current()) == (1, 1)
    assert (context._parent_id, context._replay_status) == (None, state.ReplayStatus.NEW)


@pytest.mark.parametrize("name", ["ExecutionState", "DurableContext", "LambdaClient", "ThreadPoolExecutor", "logger"])
def test_the_decorator_looks_this_up_at_each_invocation(name):
    wrapper = durable_execution(lambda event, context: None)
    nested = [constant for constant in wrapper.__code__.co_consts if inspect.iscode(constant)]
    assert wrapper.__globals__ is vars(execution)
    assert any(name in code.co_names for code in (wrapper.__code__, *nested))


@pytest.mark.parametrize("decorator", [durable_step, durable_with_child_context, durable_wait_for_callback])
def test_the_users_function_is_found_inside_the_sdks_wrapper(decorator):
    def charge(context):
        pass

    prepared = decorator(charge)()
    assert (origins.unwrap(prepared), prepared._original_name) == (charge, "charge")
    assert prepared.__code__.co_filename == inspect.getfile(DurableContext)


def test_the_short_cut_for_a_finished_operation_builds_what_the_sdk_would(engine):
    def flow(event, context):
        context.step(lambda: None)
        context.wait(1)
        context.invoke("echo", 1)
        context.run_in_child_context(lambda child: child.step(lambda step: 1 / (step.attempt - 1), name="second try"))

    engine.function(flow)
    engine.function(lambda event, context: event, name="echo")
    rows = engine.complete("flow").operations
    assert list(map(convert.operation, rows)) == [Operation.from_dict(wire.operation(row)) for row in rows]


def test_an_event_that_is_not_ours_still_gets_the_sdks_own_client():
    asked = []

    class Boto:
        def get_durable_execution_state(self, **request):
            asked.append(request["CheckpointToken"])
            return {}

    handler = durable_execution(lambda event, context: 1, boto3_client=Boto())
    event = {"DurableExecutionArn": "arn/1", "CheckpointToken": "theirs", "InitialExecutionState": {"NextMarker": "2"}}
    assert (handler(event, None)["Result"], asked) == ("1", ["theirs"])


def test_an_invocation_pays_neither_of_the_sdks_waits(engine, monkeypatch):
    monkeypatch.setattr(state, "_STOP_SIGNAL_POLL_SECONDS", 3600)
    monkeypatch.setattr(state, "_BLOCKED_CALLER_WAIT_SECONDS", 3600)
    monkeypatch.setattr(state.ExecutionState, "_read_timeout", lambda *_: pytest.fail("it waited for a batch"))
    engine.function(lambda event, context: [context.step(lambda: 1) for _ in range(3)], name="quick")
    assert engine.start("quick").result == [1, 1, 1]


def test_the_handler_runs_on_the_calling_thread_with_a_clean_context(engine):
    tenant = contextvars.ContextVar("tenant", default=None)

    @engine.function
    def remembers(event, context):
        seen = tenant.get()
        tenant.set(event)
        return [seen, threading.get_ident()]

    assert [engine.start("remembers", name).result for name in "ab"] == [[None, threading.get_ident()]] * 2


def test_a_handlers_plugins_still_hear_every_operation(engine):
    heard = []

    class Listener(DurableInstrumentationPlugin):
        def on_operation_end(self, info):
            heard.append((info.name, info.status.value))

    class Factory:
        def create_plugin(self, info):
            return Listener()

    @durable_execution(plugins=[Factory()])
    def observed(event, context):
        return [context.step(lambda _: 1, name=name) for name in "ab"]

    engine.register(observed)
    assert engine.start("observed").result == [1, 1]
    assert heard == [("a", "SUCCEEDED"), ("b", "SUCCEEDED")]
