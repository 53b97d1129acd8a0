"""What encryption at rest costs: the same work with and without DURABLE_ENCRYPTION_KEYS, alternating.

Run it with `python -m benchmarks.encryption`. It finds its servers as `make bench` does.
"""

import argparse
import base64
import os
import statistics
import sys
from collections import defaultdict

from benchmarks.versus_peers import ROWS, scratch_database, servers, side

WORK = ("throughput", "latency", "large_results")


def measure(server, redis, rounds, work):
    """Each figure's samples, by whether the database was encrypted."""
    encryption_key = base64.urlsafe_b64encode(os.urandom(32)).decode()
    samples = defaultdict(lambda: {False: [], True: []})
    for number in range(rounds):
        for encrypted in (True, False) if number % 2 else (False, True):
            print(f"Round {number + 1} of {rounds}: {'encrypted' if encrypted else 'clear'}", file=sys.stderr)
            variables = {"DURABLE_ENCRYPTION_KEYS": encryption_key} if encrypted else {}
            with scratch_database(server) as database:
                for figure, value in side("side_ours", work, database, redis, **variables).items():
                    samples[figure][encrypted].append(value)
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    options = parser.parse_args()
    with servers() as (server, redis):
        samples = measure(server, redis, options.rounds, options.work)
    print(f"{'Median':42}{'Clear':>10}{'Encrypted':>11}{'Ratio':>7}")
    for figure, values in samples.items():
        clear, encrypted = statistics.median(values[False]), statistics.median(values[True])
        print(f"{ROWS[figure]:42}{clear:10,.2f}{encrypted:11,.2f}{encrypted / clear:7.2f}")


if __name__ == "__main__":
    main()
