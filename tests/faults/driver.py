"""One seeded run: executions and faults, spread evenly over each other, and then the audit.

The seed fixes the executions, the operator's actions and the order of the faults. Their timing is the machine's.
"""

import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from threading import Lock

from tests.faults import audit, faults
from tests.faults.traffic import Traffic

_OVERLAPPING_FAULTS = 3
_MOST_IN_FLIGHT = 200
_FASTEST_STARTS_SECONDS, _SLOWEST_STARTS_SECONDS = 0.02, 0.25


@dataclass
class Report:
    problems: list[str]
    faults: Counter
    traffic: Traffic
    seconds: float


def run(site, seed, executions, fault_count, progress=lambda started, faults: None):
    began, plan = time.monotonic(), faults.draw(site, fault_count, Random(seed))
    targets, begun, done = defaultdict(Lock), [], Counter()

    def inflict(number):
        fault, target = plan[number]
        with targets[target]:
            begun.append(number)
            fault(site, target, Random(f"{seed}/fault/{number}"))
        done[fault.__name__.replace("_", " ")] += 1

    with Traffic(site, seed) as traffic, ThreadPoolExecutor(_OVERLAPPING_FAULTS) as lanes:
        started, inflicted, tended_at, started_at = 0, [], 0, 0
        while started < executions or not all(future.done() for future in inflicted):
            # Starts wait for their share of the faults to begin, so that the last fault still meets work.
            share = min(executions, executions * (len(begun) + 2) // (fault_count + 2))
            pause = _FASTEST_STARTS_SECONDS if share - started > 20 else _SLOWEST_STARTS_SECONDS
            room = traffic.unfinished + traffic.pending < _MOST_IN_FLIGHT
            if started < share and room and time.monotonic() - started_at >= pause:
                traffic.start_any(started)
                started, started_at = started + 1, time.monotonic()
            if len(inflicted) < fault_count and started >= executions * (len(inflicted) + 0.5) / (fault_count + 2):
                inflicted.append(lanes.submit(inflict, len(inflicted)))
            if time.monotonic() - tended_at > 1:
                traffic.tend()
                tended_at = time.monotonic()
                progress(started, done.total())
            time.sleep(0.005)
        progress(started, done.total())
        for future in inflicted:
            future.result()
        traffic.settle()
    return Report(audit.problems(site, traffic), done, traffic, time.monotonic() - began)
