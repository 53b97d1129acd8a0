"""`python -m benchmarks.step_limit`: how full a limit of 100 a second is kept, and whether it is ever exceeded.

It runs `up` with its defaults, on the servers that `make bench` uses, or on SQLite with --embedded. The variable
BENCHMARK_RATE sets another rate.
"""

import argparse
import json
import sys
import time
from bisect import bisect_left

import psutil

from benchmarks import limited_functions, versus_peers

RATE = limited_functions.RATE


def shapes(calls):
    """name: (function, input, executions)"""
    return {
        "executions": ("limited_steps", 1, calls),
        "loops": ("limited_steps", calls // 20, 20),
        "map": ("limited_map", calls, 1),
    }


def figures(moments):
    """The first two windows are left out of the fill, since sandboxes are starting."""
    moments = sorted(moments)
    most = max(bisect_left(moments, moment + 1) - number for number, moment in enumerate(moments))
    steady = moments[2 * RATE :]
    # A full limit takes one second from any call to the hundredth after it.
    turnarounds = [later - earlier for earlier, later in zip(steady, steady[RATE:], strict=False)]
    return {"most_in_a_second": most, "filled_percent": round(100 * len(turnarounds) / sum(turnarounds), 1)}


def idle_seconds():
    return psutil.cpu_times().idle


def measure(calls, names):
    from benchmarks import side_ours

    found = {}
    with side_ours.running("benchmarks.limited_functions") as system:
        for name in names:
            function, argument, executions = shapes(calls)[name]
            before, idle_before, began = side_ours.cpu_seconds(system.up), idle_seconds(), time.monotonic()
            handles = [system.start(function, argument) for _ in range(executions)]
            system.result(handles[-1])  # asks far less often than `all_ended`
            system.all_ended(handles)
            spent = side_ours.cpu_seconds(system.up) - before
            idle_cores = (idle_seconds() - idle_before) / (time.monotonic() - began)
            found[name] = figures([moment for handle in handles for moment in system.result(handle)])
            found[name]["cpu_ms_per_call"] = round(spent / calls * 1000, 1)
            found[name]["idle_cores"] = round(idle_cores, 2)  # near 0, the machine set the pace and not the limit
            time.sleep(1)  # an empty window for the next
    print(json.dumps(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(shapes(0)), help="executions, loops or map")
    parser.add_argument("--calls", type=int, default=2000, help="for each shape; at least four times the rate")
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--here", action="store_true", help="use the database of this process's environment as it is")
    options = parser.parse_args()
    if options.here:
        return measure(options.calls, options.shapes)
    work = ["--here", f"--calls={options.calls}", *options.shapes]
    if options.embedded:
        found = versus_peers.side("step_limit", work)
    else:
        with versus_peers.servers() as (server, redis), versus_peers.scratch_database(server) as database:
            found = versus_peers.side("step_limit", work, database, redis)
    print(json.dumps(found, indent=2))
    return any(shape["most_in_a_second"] > RATE or shape["filled_percent"] < 95 for shape in found.values())


if __name__ == "__main__":
    sys.exit(main())
