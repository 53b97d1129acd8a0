"""What a crash, a timeout or a kill does to the other invocations of a shared sandbox, in real processes."""

import json

import pytest

from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH
from executions.models import Function
from executions.queries import attempts
from executions.services import actions
from tests.faults.ledger import Ledger
from tests.faults.test_recovery import interruptions
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


class House:
    """A worker, and the invocations in its one shared sandbox."""

    def __init__(self, launch, folder):
        self.ledger, self.pid = Ledger(folder), None
        environment = self.ledger.environment | {"DURABLE_LOG_FORMAT": "json"}
        self.worker = launch("worker", "--functions=tests.worker.shared.handlers", environment=environment)

    def move_in(self, does, timeout=None):
        Function.objects.update(timeout=timeout)
        run = Run.start("tenant", {"does": does, "pid": self.pid})
        first = eventually(lambda: self.entries(run), 120)[0]
        self.pid = self.pid or first["pid"]
        assert (first["pid"], first["shared"]) == (self.pid, True)
        return run

    def entries(self, run):
        return [entry for entry in self.ledger.entries() if entry["execution"] == run.id.hex]

    def resumed(self, run):
        """The first thing that it did in another process."""
        return eventually(lambda: [entry for entry in self.entries(run) if entry["pid"] != self.pid], 120)[0]


@pytest.fixture
def house(launch, tmp_path):
    return House(launch, tmp_path)


def test_after_a_crash_each_resumes_alone_and_only_the_culprit_fails(house):
    holders, payment = [house.move_in("hold") for _ in range(3)], house.move_in("pay")
    eventually(lambda: all(run.operations for run in holders))
    quitter = house.move_in("exit")
    assert quitter.ended().status == "SUCCEEDED"
    culprit = house.move_in("crash")
    resumed = [house.resumed(run) for run in holders]
    house.ledger.open("end")

    assert len({entry["pid"] for entry in resumed if not entry["shared"]}) == 3
    for run in holders:
        assert (run.ended().status, interruptions(run)) == ("SUCCEEDED", [SHARED_CRASH])
        (tried,) = attempts.of_steps(run.row, run.operations).values()
        assert [attempt.outcome for attempt in tried] == ["INTERRUPTED", "SUCCEEDED"]
    assert (payment.ended().status, house.ledger.steps(payment.id)) == ("FAILED", ["hold"])
    assert "StepInterrupted" in payment.operation("hold").error["ErrorType"]
    assert interruptions(quitter) == ["Runtime.ExitError"]
    assert (culprit.ended(120).status, interruptions(culprit)) == ("FAILED", [SHARED_CRASH, *["Runtime.ExitError"] * 5])


def test_at_a_timeout_the_others_leave_and_the_culprit_never_overlaps_itself(house):
    ticker, holder = house.move_in("tick"), house.move_in("hold")
    dawdler, culprit = house.move_in("dawdle", timeout=6), house.move_in("hang", timeout=6)
    assert house.resumed(ticker)["shared"]
    house.ledger.open("dawdled")
    assert house.resumed(holder)["shared"]
    house.ledger.open("end")

    assert [run.ended().status for run in (ticker, holder, culprit, dawdler)] == ["SUCCEEDED"] * 4
    assert (interruptions(ticker), len(house.ledger.runs("tick"))) == ([], len(ticker.operations))
    assert interruptions(holder) == [NEIGHBOUR_KILLED]
    assert interruptions(culprit) == interruptions(dawdler) == ["Sandbox.Timedout"]
    assert (house.resumed(culprit)["shared"], house.resumed(culprit)["shared_one_lives"]) == (False, False)


def test_a_kill_ends_the_process_once_the_others_have_left(house):
    ticker, culprit = house.move_in("tick"), house.move_in("hang")
    actions.stop(ADMIN, culprit.id, kill=True)
    actions.retry(ADMIN, culprit.id)
    assert house.resumed(ticker)["shared"]
    assert not house.resumed(culprit)["shared_one_lives"]
    house.ledger.open("end")

    assert (ticker.ended().status, culprit.ended().status) == ("SUCCEEDED", "SUCCEEDED")
    assert (interruptions(ticker), len(house.ledger.runs("tick"))) == ([], len(ticker.operations))


def test_a_neighbour_that_times_out_behind_a_held_interpreter_lock_is_not_blamed(house):
    victim, hog = house.move_in("hold", timeout=8), house.move_in("hog", timeout=8)
    assert not house.resumed(victim)["shared"]
    house.ledger.open("end")

    assert (victim.ended().status, interruptions(victim)) == ("SUCCEEDED", [SHARED_CRASH])
    assert (hog.ended().status, interruptions(hog)) == ("SUCCEEDED", [SHARED_CRASH])


def test_lines_name_their_own_execution_and_a_deploy_lets_running_steps_report(house):
    runs = [house.move_in("hold") for _ in range(20)]
    house.worker.process.terminate()
    eventually(lambda: runs[0].row.worker_draining)
    house.ledger.open("end")
    assert house.worker.process.wait(60) == 0

    assert [run.operation("hold").status for run in runs] == ["SUCCEEDED"] * 20
    ids, lines = sorted(str(run.id) for run in runs), house.worker.output.splitlines()
    assert sorted(line for line in lines if "printed by" in line) == [f"printed by {each} for hold" for each in ids]
    logged = [json.loads(line) for line in lines if '"logger": "shop"' in line]
    assert sorted((line["message"], line["execution_id"]) for line in logged) == [(each, each) for each in ids]
