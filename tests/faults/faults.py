"""Each thing that goes wrong. A fault returns once its cause is over, and does nothing to help the product recover."""

import signal
import subprocess
import time
from contextlib import suppress

import psutil

from executions.engine import leases
from tests.faults.site import EMBEDDED, PRODUCTION, signal_all
from tests.support.waiting import eventually

PAST_THE_LEASE = (leases.LEASE + leases.GRACE).total_seconds() + 2
DRAIN_SECONDS = 120


def busy_sandbox(site, worker):
    """One of this worker's sandboxes that is inside a step. Steps are slowed for a moment, so that the blow lands."""
    deadline, seen = time.monotonic() + 10, len(site.ledger.entries())
    try:
        while time.monotonic() < deadline:
            site.ledger.open("slow")
            if slow := {entry["pid"] for entry in site.ledger.entries(seen) if entry.get("slow")}:
                seen = len(site.ledger.entries())
                if busy := [process for process in site.family(worker) if process.pid in slow]:
                    return busy[:1]
            time.sleep(0.02)
    finally:
        site.ledger.close("slow")
    return site.family(worker)[2:3]


def kill_a_sandbox(site, worker, random):
    """One in a step, and perhaps another at whatever point it has reached."""
    busy, sandboxes = busy_sandbox(site, worker), site.family(worker)[2:]
    signal_all(busy + random.sample(sandboxes, min(len(sandboxes), random.randint(0, 1))), "kill")


def kill_a_fork_server(site, worker, random):
    busy_sandbox(site, worker)
    signal_all(site.family(worker)[1:2], "kill")


def kill_a_worker(site, worker, random):
    """Only the worker's own process. Its sandboxes must die of that."""
    busy_sandbox(site, worker)
    with suppress(psutil.NoSuchProcess):
        site.running.pop(worker).kill()
    site.start(worker)


def replace_a_worker(site, worker, random):
    busy_sandbox(site, worker)
    old = site.running[worker]
    old.process.terminate()
    try:
        status = old.process.wait(DRAIN_SECONDS)
    except subprocess.TimeoutExpired:
        for process in site.family(worker):
            process.send_signal(signal.SIGUSR2)
            time.sleep(0.3)
        status = "still running"
    assert status == 0, f"{worker} did not drain ({status}):\n{old.output}"
    site.start(worker)


def freeze_a_worker(site, worker, random):
    """With its sandboxes, as when a machine is suspended, or alone, so that they go on under lapsing leases."""
    busy_sandbox(site, worker)
    frozen = site.family(worker)[: random.choice([1, None, None])]
    signal_all(frozen, "suspend")
    try:
        time.sleep(PAST_THE_LEASE)
    finally:
        signal_all(frozen[::-1], "resume")


def kill_the_scheduler(site, name, random):
    site.kill(name)
    time.sleep(random.uniform(0, 2))
    site.start(name)


def kill_the_web_server(site, name, random):
    site.kill(name)
    site.start(name)


def flush_redis(site, _, random):
    for _ in range(50):  # a hint is there for only a moment
        site.redis.command("FLUSHALL")
        time.sleep(0.01)


def restart_redis(site, _, random):
    site.redis.stop(site.redis.CRASH)
    site.redis.start()


def keep_redis_down(site, _, random):
    site.redis.stop(site.redis.SHUT_DOWN)
    time.sleep(random.uniform(4, 10))
    site.redis.start()


def restart_postgres(site, _, random):
    site.postgres.stop(site.postgres.SHUT_DOWN)
    time.sleep(random.uniform(0, 2))
    site.postgres.start()


def crash_postgres(site, _, random):
    site.postgres.stop(site.postgres.CRASH)
    site.postgres.start()


def empty_the_queue(site, _, random):
    for _ in range(50):
        for message in (site.folder / "data/queue").glob("*.msg"):
            message.unlink(missing_ok=True)
        time.sleep(0.01)


def fill_the_disk(site, _, random):
    def refused():
        return site.call("POST", "/functions/rate/executions", {"input": {"n": 0, "padding": "x" * 200_000}})[0] != 201

    with site.disk_full():
        eventually(refused, 120, "a write to be refused")
        time.sleep(random.uniform(1, 3))


# (fault, what it needs to itself, how often it is drawn)
_EVERYWHERE = [
    (kill_a_sandbox, "worker", 6),
    (kill_a_fork_server, "worker", 1),
    (kill_a_worker, "worker", 3),
    (replace_a_worker, "worker", 2),
    (freeze_a_worker, "worker", 2),
    (kill_the_scheduler, "scheduler", 2),
    (kill_the_web_server, "web", 2),
]
FAULTS = {
    EMBEDDED: [*_EVERYWHERE, (empty_the_queue, "queue", 2), (fill_the_disk, "disk", 2)],
    PRODUCTION: [
        *_EVERYWHERE,
        (flush_redis, "redis", 2),
        (restart_redis, "redis", 1),
        (keep_redis_down, "redis", 1),
        (restart_postgres, "postgres", 1),
        (crash_postgres, "postgres", 1),
    ],
}


def draw(site, count, random):
    """(fault, target) pairs: every kind once, as far as `count` allows, and the rest by chance."""
    kinds = FAULTS[site.set_up]
    drawn = kinds[:count] + random.choices(kinds, [weight for *_, weight in kinds], k=max(0, count - len(kinds)))
    random.shuffle(drawn)
    return [(fault, random.choice(site.workers) if target == "worker" else target) for fault, target, _ in drawn]
