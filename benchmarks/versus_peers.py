"""`make bench`: the same work on Durable Admin, DBOS and Restate, alternating. The first two share one PostgreSQL.

It uses the servers in DATABASE_URL and REDIS_URL, in a database of its own; without those it starts private ones.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from benchmarks import chart, delay, side_restate

EMPTY_STEPS = ("throughput", "latency", "long_run")
REAL_WORK = ("large_results", "invokes", "slow_calls")
ROWS = {
    "slow_cold_seconds": "200 executions of three 1 s calls, cold, s",
    "slow_warm_seconds": "  warm, s",
    "slow_connections": "  connections",
    "slow_mb": "  the worker's MB",
    "slow_threads_seconds": "  on threads, cold, s",
    "threads_5000_seconds": "5,000 of them on threads, s",
    "threads_5000_mb": "  the worker's MB",
    "loop_100_seconds": "Loop of 100 invokes, s",
    "loop_1000_seconds": "Loop of 1,000 invokes, s",
    "fan_out_200_seconds": "Map of 200 invokes, s",
    "fan_out_2000_seconds": "Map of 2,000 invokes, s",
    "large_seconds": "20 executions of 20 results of 100 KB, s",
    "stored_per_byte": "  bytes stored for each byte",
    "steps_per_second": "500 executions of 10 steps, steps/s",
    "latency_p50_ms": "3 steps, start to result, p50 ms",
    "latency_p99_ms": "3 steps, start to result, p99 ms",
    "step_ms": "1,000 steps, ms per step",
    "first_hundred_step_ms": "  the first hundred",
    "last_hundred_step_ms": "  the last hundred",
    "delayed_steps_per_second": "Database 1 ms away: steps/s",
    "delayed_latency_p50_ms": "  3 steps, p50 ms",
    "delayed_step_ms": "  1,000 steps, ms per step",
    "wake_p50_ms": "Callback to next step, p50 ms",
    "asleep_added_mb": "2,000 asleep, added MB",
    "asleep_added_threads": "2,000 asleep, added threads",
    "idle_cpu_percent": "100,000 asleep, idle % of a core",
    "wait_late_p99_ms": "100,000 asleep, 1 s wait late, p99 ms",
    "map_1000_seconds": "Map of 1,000, s",
    "map_10000_seconds": "Map of 10,000, s",
    "map_1000_mb": "Map of 1,000, added MB",
    "map_10000_mb": "Map of 10,000, added MB",
}
SIDES = ("Durable Admin", "DBOS", "Restate", "Embedded", "Floor")


@contextmanager
def servers():
    """(a PostgreSQL URL, a Redis URL)"""
    database, redis = os.environ.get("DATABASE_URL"), os.environ.get("REDIS_URL")
    with ExitStack() as stack:
        if not (database and redis):
            os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
            import django

            django.setup()
            from tests.support.servers import Postgres, Redis

            database, redis = database or stack.enter_context(Postgres()).url, redis or stack.enter_context(Redis()).url
        yield database, redis


@contextmanager
def scratch_database(server):
    name = f"durable_bench_{os.urandom(4).hex()}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            admin.execute(f"ALTER DATABASE {name} SET synchronous_commit = on")
            admin.execute("CHECKPOINT")  # so that none falls into a measurement
            yield urlsplit(server)._replace(scheme="postgresql", path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def side(module, work, database="", redis="", **variables):
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("DURABLE", "DJANGO"))}
        environment |= {"DATABASE_URL": database, "REDIS_URL": redis, "DURABLE_DATA_DIR": folder} | variables
        line = [sys.executable, "-m", f"benchmarks.{module}", *work]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=900)
    if done.returncode:
        sys.exit(f"{module} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def floor(database, steps=2000):
    """One bare committed insert for each step, from one connection."""
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("CREATE TABLE floor (step int PRIMARY KEY, result text)")
        began = time.perf_counter()
        for step in range(steps):
            connection.execute("INSERT INTO floor VALUES (%s, 'null')", [step])
        seconds = (time.perf_counter() - began) / steps
    return {"steps_per_second": 1 / seconds, "step_ms": seconds * 1000, "latency_p50_ms": 3 * seconds * 1000}


def far_away(module, database, redis=""):
    with delay.delayed(database) as url:
        return {f"delayed_{figure}": value for figure, value in side(module, EMPTY_STEPS, url, redis).items()}


def measure(server, redis, rounds):
    def ours(*work):
        return "Durable Admin", lambda database: side("side_ours", work, database, redis)

    # Each turn gets processes of its own, so that sandboxes which other work left warm are not in a figure for memory.
    turns = [
        ours(*EMPTY_STEPS, "wake"),
        ("DBOS", lambda database: side("side_dbos", (*EMPTY_STEPS, "wake", "sleepers"), database)),
        ours("sleepers"),
        ours(*REAL_WORK, "slow_footprint", "slow_on_threads"),
        ("DBOS", lambda database: side("side_dbos", REAL_WORK, database)),
        ("Embedded", lambda database: side("side_ours", (*EMPTY_STEPS, "wake"))),
        ("Floor", floor),
    ]
    if obstacle := side_restate.obstacle():
        print(f"Restate is left out: {obstacle}.", file=sys.stderr)
    else:
        turns.append(("Restate", lambda database: side("side_restate", (*EMPTY_STEPS, *REAL_WORK))))
    once = [
        ours("big_maps", "many_asleep"),
        ours("many_on_threads"),
        ("Durable Admin", lambda database: far_away("side_ours", database, redis)),
        ("DBOS", lambda database: far_away("side_dbos", database)),
    ]
    samples = defaultdict(list)
    for number in range(rounds):
        for name, turn in reversed(turns) if number % 2 else turns + once * (number == 0):
            print(f"Round {number + 1} of {rounds}: {name}", file=sys.stderr, flush=True)
            with scratch_database(server) as database:
                for figure, value in turn(database).items():
                    samples[name, figure].append(value)
    return samples


def table(samples):
    def number(value):
        return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"

    def cell(values):
        if len(values) < 2:
            return "".join(map(number, values))
        return f"{number(statistics.median(values))} ({number(min(values))}–{number(max(values))})"

    lines = [["Median (lowest–highest)", *SIDES]]
    lines += [[label, *(cell(samples.get((name, figure), [])) for name in SIDES)] for figure, label in ROWS.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="also draw the comparison in this SVG file")
    options = parser.parse_args()
    with servers() as (server, redis):
        samples = measure(server, redis, options.rounds)
    medians = {name: {f: statistics.median(v) for (n, f), v in samples.items() if n == name} for name in SIDES[:3]}
    ours, dbos, _ = medians.values()
    if options.chart:
        options.chart.write_text(chart.draw(medians), encoding="utf-8")
    print(table(samples))
    ratios = {
        "throughput": ours["steps_per_second"] / dbos["steps_per_second"],
        "latency": dbos["latency_p50_ms"] / ours["latency_p50_ms"],
        "long_run": dbos["step_ms"] / ours["step_ms"],
    }
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
