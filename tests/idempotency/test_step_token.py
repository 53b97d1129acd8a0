import pytest
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from durable_admin import step_token
from executions.engine.retrying.retry import Request
from executions.services import actions
from tests.support.runs import ADMIN

TWO_ATTEMPTS = StepConfig(retry_strategy=lambda error, made: RetryDecision(made < 2, Duration(1)))


def test_the_token_is_the_same_until_a_step_that_succeeded_is_run_again_on_purpose(engine):
    tokens, failures = [], [ValueError] * 3

    def charge():
        tokens.append(step_token())
        if failures:
            raise failures.pop()

    @engine.function
    def checkout(event, context):
        context.step(charge, name="charge", config=TWO_ATTEMPTS)

    run = engine.complete("checkout")
    actions.retry(ADMIN, run.id)
    assert engine.run(run.id).status == "SUCCEEDED"
    assert tokens == [tokens[0]] * 4

    for _ in range(2):
        failures.append(ValueError)
        actions.retry(ADMIN, run.id, request=Request(from_operation=run.operation("charge").id))
        engine.run(run.id)
    assert [tokens.index(token) for token in tokens] == [0, 0, 0, 0, 4, 4, 6, 6]


def test_a_step_in_a_branch_gets_a_new_token_when_its_map_is_run_again(engine):
    @engine.function
    def batch(event, context):
        return context.map([1, 2], lambda branch, *_: branch.step(step_token), name="each").get_results()

    run = engine.complete("batch")
    first = run.result
    actions.retry(ADMIN, run.id, request=Request(from_operation=run.operation("each").id))
    engine.run(run.id)
    assert len({*first, *run.result}) == 4


def test_every_step_of_every_execution_has_its_own(engine):
    @engine.function
    def twice(event, context):
        return [context.step(step_token, name="same"), context.step(step_token, name="same")]

    tokens = engine.complete("twice").result + engine.complete("twice").result
    assert len(set(tokens)) == 4
    assert all(len(token) == 36 for token in tokens)


def test_outside_a_step_it_is_an_error():
    with pytest.raises(RuntimeError, match="only inside a step"):
        step_token()
