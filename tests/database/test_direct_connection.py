"""A sandbox that writes often connects by itself, but only while few do."""

from functools import partial

import pytest
from django.db import OperationalError, connections

from executions.database import relay, sql
from executions.worker import direct_connection
from executions.worker.direct_connection import FEW, OFTEN, DirectWhenBusy
from tests.support.waiting import eventually


@pytest.fixture
def sandboxes(sandbox, monkeypatch):
    """The test ends each period itself."""
    monkeypatch.setattr(direct_connection, "_PERIOD_SECONDS", 3600)
    made = [DirectWhenBusy(partial(relay.create_connection, 1000)) for _ in range(FEW + 1)]
    yield made
    for each in made:
        each._leave()
        each._period.cancel()


def is_direct():
    assert sql.run("SELECT 1") == [(1,)]
    return not isinstance(connections["default"], relay.Relayed)


def period(database, calls=OFTEN):
    """Whether the last of so many calls went directly."""
    answers = [database.call(is_direct) for _ in range(calls)]
    database._end_period()
    return answers[-1]


def test_only_a_few_busy_sandboxes_connect_and_an_idle_one_gives_its_place_back(sandbox, sandboxes):
    *few, last = sandboxes
    assert not period(last, OFTEN - 1)
    assert [period(each) for each in few] == [True] * FEW
    assert not period(last)
    assert [period(each) for each in few] == [False] * FEW

    last._end_period()
    eventually(lambda: len(sandbox.server.often_writing) == FEW)
    assert period(few[0])
    few[0]._end_period()
    assert not few[0].call(is_direct)


def test_after_an_outage_it_goes_through_the_worker_again(sandboxes):
    def refused():
        raise OperationalError("sorry, too many clients already")

    database = sandboxes[0]
    assert period(database)
    with pytest.raises(OperationalError):
        database.call(refused)
    assert not database.call(is_direct)
