import pytest

from executions.database import clock
from executions.engine import functions
from executions.errors import Conflict
from executions.services import actions, bulk
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


@pytest.fixture
def ran(engine):
    ran = []
    engine.function(lambda event, context: ran.append(event), name="work", execution_timeout=60)
    bulk.pause_function(ADMIN, "work")
    return ran


def test_starts_are_held_with_their_deadlines_then_go_oldest_first_at_the_rate(engine, ran):
    runs = [engine.start("work", number) for number in range(3)]
    engine.advance(3600)
    run_jobs(engine, 1)
    assert ([run.status for run in runs], ran) == (["PAUSED"] * 3, [])
    job = bulk.resume_function(ADMIN, "work", rate=0.001)
    for done in range(1, 4):
        run_jobs(engine, 1)
        assert ran == list(range(done))
        clock.advance(1000)
    job.refresh_from_db()
    assert (job.status, [run.status for run in runs]) == ("COMPLETED", ["SUCCEEDED"] * 3)


def test_a_start_that_races_the_resume_is_not_left_behind(engine, ran, monkeypatch):
    resolve = functions.resolve

    def resume_meanwhile(reference):
        seen_paused = resolve(reference)
        bulk.resume_function(ADMIN, "work")
        run_jobs(engine, 1)
        return seen_paused

    monkeypatch.setattr(functions, "resolve", resume_meanwhile)
    run = engine.start("work", 1)
    assert run.status == "PAUSED"
    run_jobs(engine, 1)
    assert run.status == "SUCCEEDED"


def test_pausing_again_stops_the_release_and_resuming_again_changes_its_rate(engine, ran):
    for number in range(3):
        engine.start("work", number)
    job = bulk.resume_function(ADMIN, "work", rate=0.001)
    run_jobs(engine, 1)
    with pytest.raises(Conflict, match="pause the function again"):
        bulk.cancel(ADMIN, job.id)
    bulk.pause_function(ADMIN, "work")
    clock.advance(5000)
    run_jobs(engine, 1)
    assert ran == [0]
    bulk.resume_function(ADMIN, "work", rate=0.001)
    bulk.resume_function(ADMIN, "work", rate=100)
    run_jobs(engine, 1)
    assert ran == [0, 1, 2]
    with pytest.raises(Conflict, match="not paused"):
        bulk.resume_function(ADMIN, "work")


def test_an_execution_that_an_operator_paused_stays_paused(engine, ran):
    run = engine.start("work", 1)
    bulk.resume_function(ADMIN, "work")
    actions.resume(ADMIN, run.id)
    actions.pause(ADMIN, run.id)
    run_jobs(engine, 1)
    assert run.status == "PAUSED"
