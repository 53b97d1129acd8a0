import json
import random
import time
from contextlib import suppress
from itertools import accumulate

import psutil

from executions.errors import Conflict
from executions.models.step_limit import StepLimit, Turn
from executions.services import actions
from tests.engine.step_limits.conftest import most_in_a_window
from tests.faults.limited_handlers import CONCURRENCY, RATE
from tests.support.product import alive
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually


def test_no_limit_is_exceeded_and_no_turn_leaks_under_kills_and_stops(launch, tmp_path):
    (calls := tmp_path / "calls").touch()
    launch.environment["CALLS"] = str(calls)
    chance, died_at = random.Random(1), {}

    def notes(what):
        return [note for line in calls.read_text().split("\n")[:-1] if (note := json.loads(line))["what"] == what]

    def running_call():
        """One that begins from now on."""
        seen = len(notes("began"))
        return eventually(lambda: notes("began")[seen:], 120, "another call")[-1]

    def kill(processes):
        """They are frozen first, so that the time of death is known before anyone can act on it."""
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        died_at.update({process.pid: time.time() for process in processes})
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        eventually(lambda: not any(map(alive, processes)))

    def worker():
        return launch("worker", "--functions=tests.faults.limited_handlers", "--concurrency=4")

    scheduler, doomed = launch("scheduler"), worker()
    worker()
    assert StepLimit.objects.get().in_force == (RATE, 1, CONCURRENCY)
    runs = [Run.start("many_calls" if n % 8 == 0 else "one_call", chance.choice([0, 0.1, 0.6])) for n in range(64)]
    for number in range(6):
        kill([psutil.Process(running_call()["pid"])])
        running_call()
        under_way = Turn.objects.exclude(state__in=["DONE", "WAITING"]).values_list("execution_id", flat=True)
        for execution_id in [*under_way[:1], chance.choice(runs).id]:
            with suppress(Conflict):
                actions.stop(ADMIN, execution_id, kill=False)
        if number == 2:
            scheduler.kill()
            launch("scheduler", wait=False)
    sandboxes = {process.pid for process in doomed.descendants()}
    eventually(lambda: running_call()["pid"] in sandboxes | {process.pid for process in doomed.descendants()}, 120)
    kill([psutil.Process(doomed.process.pid), *doomed.descendants()])

    assert {run.ended(180).status for run in runs} == {"SUCCEEDED", "STOPPED"}
    eventually(lambda: not Turn.objects.exclude(state="DONE").exists(), what="every turn to be given back")
    began, ended = notes("began"), {note["call"]: note["at"] for note in notes("ended")}
    ends = [ended.get(note["call"]) or died_at[note["pid"]] for note in began]
    changes = sorted([(note["at"], 1) for note in began] + [(moment, -1) for moment in ends])
    assert len(ended) < len(began)
    assert max(accumulate(change for _, change in changes)) == CONCURRENCY
    assert most_in_a_window([note["at"] for note in began], 1) <= RATE
