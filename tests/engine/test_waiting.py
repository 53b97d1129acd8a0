"""Waiting for an execution to end."""

from concurrent.futures import ThreadPoolExecutor
from json import JSONDecodeError

import pytest
from django.db import connection

from executions.database import sql
from executions.engine import waiting
from executions.errors import NotFound
from tests.support.runs import Run
from tests.support.waiting import eventually


@pytest.fixture
def waited_for(engine):
    def wait(execution_id):
        try:
            return waiting.until_ended(execution_id, 60)
        finally:
            connection.close()

    engine.function(lambda event, context: None, name="job")
    run = Run.start("job")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(wait, run.id)
        eventually(waiting.count)
        yield run, answer


def test_the_waiter_gets_the_ended_row(engine, waited_for):
    run, answer = waited_for
    engine.settle()
    assert (answer.result(30).status, answer.result().ended_at) == ("SUCCEEDED", run.row.ended_at)


def test_the_waiter_hears_that_the_execution_was_deleted(waited_for):
    run, answer = waited_for
    run.row.delete()
    with pytest.raises(NotFound):
        answer.result(30)


def test_a_row_that_cannot_be_read_troubles_only_its_own_waiter(engine, waited_for):
    _, answer = waited_for
    damaged = Run.start("job")
    sql.run("UPDATE executions_execution SET ended_at = started_at, handled_failures = '{' WHERE id = %s", [damaged.id])
    with pytest.raises(JSONDecodeError):
        waiting.until_ended(damaged.id, 60)
    sql.run("DELETE FROM executions_execution WHERE id = %s", [damaged.id])
    engine.settle()
    assert answer.result(30).status == "SUCCEEDED"
