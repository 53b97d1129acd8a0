"""How long recovery takes on an otherwise idle installation. Measured and printed, never asserted."""

import os
import signal
import statistics
import time
from uuid import uuid4

from tests.faults.site import PRODUCTION, Site, signal_all


def _resumes_after(site, harm):
    """Seconds from harm done to a running step until that step runs again. Its function's timeout is 90 minutes."""
    gate = uuid4().hex
    execution_id = site.begin("gated", {"gate": gate})
    entry = site.ledger.await_run("held", execution_id)
    time.sleep(1)
    worker, harmed_at = site.owner(entry), time.time()
    harm(worker, entry)
    seconds = site.ledger.await_run("held", execution_id, 2)["at"] - harmed_at
    site.ledger.open(gate)
    site.ended(execution_id)
    return seconds, worker


def sandbox_killed(site):
    return _resumes_after(site, lambda worker, entry: os.kill(entry["pid"], signal.SIGKILL))[0]


def worker_killed(site):
    seconds, worker = _resumes_after(site, lambda worker, entry: site.kill(worker))
    site.start(worker)
    return seconds


def worker_frozen(site):
    seconds, worker = _resumes_after(site, lambda worker, entry: signal_all(site.family(worker), "suspend"))
    signal_all(site.family(worker), "resume")
    return seconds


def frozen_inside_a_checkpoint(site):
    execution_id = site.begin("freezes_in_a_checkpoint", {})
    entry = site.ledger.await_run("freezing", execution_id)
    signal_all(site.family(worker := site.owner(entry)), "suspend")
    seconds = site.ledger.await_run("invoked", execution_id, 2)["at"] - entry["at"]
    site.kill(worker)
    site.start(worker)
    return seconds


def _with_redis_frozen(site):
    """(seconds until a start is answered, seconds until its step runs)"""
    site.redis.process.send_signal(signal.SIGSTOP)
    try:
        asked_at = time.time()
        execution_id = site.begin("quick", {})
        return time.time() - asked_at, site.ledger.await_run("quick", execution_id)["at"] - asked_at
    finally:
        site.redis.process.send_signal(signal.SIGCONT)


def start_answered_with_redis_frozen(site):
    return _with_redis_frozen(site)[0]


def message_lost(site):
    return _with_redis_frozen(site)[1]


def postgres_back_to_next_step(site):
    site.postgres.stop(site.postgres.CRASH)
    time.sleep(5)
    site.postgres.start()
    back_at = time.time()
    return site.ledger.await_run("quick", site.begin("quick", {}))["at"] - back_at


def report(folder, set_up, samples):
    measures = [sandbox_killed, worker_killed, worker_frozen]
    if set_up == PRODUCTION:
        measures += [frozen_inside_a_checkpoint, start_answered_with_redis_frozen, message_lost]
        measures += [postgres_back_to_next_step]
    print(f"\nRecovery in seconds, median and worst of {samples}:")
    with Site(folder, set_up, "tests.faults.handlers") as site:
        for measure in measures:
            times = [measure(site) for _ in range(samples)]
            name = measure.__name__.replace("_", " ")
            print(f"{name:36}{statistics.median(times):7.2f}{max(times):7.2f}", flush=True)
