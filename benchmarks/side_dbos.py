"""One round on DBOS, in one process, which is how it runs fastest: its worker is the application."""

import os
import time

import psutil
from dbos import DBOS

from benchmarks import workloads

# DBOS polls for queued work and for results once a second unless told otherwise.
QUEUE_POLL_SECONDS = float(os.environ.get("DBOS_QUEUE_POLL_SECONDS", "0.01"))
RESULT_POLL_SECONDS = 0.002

DBOS(config={"name": "bench", "system_database_url": os.environ["DATABASE_URL"], "log_level": "ERROR"})
asleep = []


@DBOS.step()
def now():
    return time.time()


@DBOS.workflow()
def steps(count):
    return [now() for _ in range(count)]


@DBOS.workflow()
def signalled(_):
    DBOS.recv(timeout_seconds=60)
    return time.time()


@DBOS.workflow()
def sleeper(seconds):
    asleep.append(DBOS.workflow_id)
    DBOS.sleep(seconds)
    return now()


@DBOS.step()
def slow_call():
    time.sleep(1)
    return 1


@DBOS.workflow()
def slow(count):
    return sum(slow_call() for _ in range(count))


@DBOS.workflow()
def child(number):
    return number


@DBOS.workflow()
def loop(count):
    return sum(child(number) for number in range(count))


@DBOS.workflow()
def fan_out(count):
    handles = [DBOS.enqueue_workflow("bench", child, number) for number in range(count)]
    return sum(handle.get_result(polling_interval_sec=RESULT_POLL_SECONDS) for handle in handles)


@DBOS.step()
def large():
    return workloads.large_text()


@DBOS.workflow()
def large_results(count):
    return sum(len(large()) for _ in range(count))


class Dbos:
    def start(self, function, argument):
        return DBOS.enqueue_workflow("bench", globals()[function], argument)

    def result(self, handle):
        return handle.get_result(polling_interval_sec=RESULT_POLL_SECONDS)

    def call(self, function, argument):
        return self.result(self.start(function, argument))

    def all_ended(self, handles):
        while DBOS.list_workflows(status=["ENQUEUED", "PENDING"], limit=1, load_input=False, load_output=False):
            time.sleep(0.02)

    def asleep(self, handles):
        while not {handle.workflow_id for handle in handles} <= set(asleep):
            time.sleep(0.1)

    def answerer(self, handle):
        time.sleep(0.05)
        return lambda: DBOS.send(handle.workflow_id, 1)

    def workers(self):
        return [psutil.Process()]


if __name__ == "__main__":
    DBOS.launch()
    DBOS.register_queue("bench", polling_interval_sec=QUEUE_POLL_SECONDS)
    time.sleep(1.5)  # it looks for new queues once a second
    workloads.run(Dbos())
    os._exit(0)  # the sleepers' threads would hold the process for an hour
