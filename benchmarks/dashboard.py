"""How long the dashboard's pages take at 10,000 and at 1,000,000 executions.

    DATABASE_URL=postgres://… python -m benchmarks.dashboard

It makes two databases of its own on that server (the large one needs about 11 GB), fills them with `fill_scratch`, and
drops them. Each figure is the median time of a whole request, from middleware to rendered HTML, with the two sizes
taken in turns. The last line is JSON.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

import django
import psycopg

SMALL = 10_000
OPERATIONS = (100, 10_000)
ROUNDS, REQUESTS = 5, 3


def use(database: str) -> None:
    from django.db import connection

    connection.close()
    connection.settings_dict["NAME"] = database


def fill(executions: int) -> None:
    from django.contrib.auth import get_user_model
    from django.core.management import call_command

    from executions.engine.starting import start
    from executions.functions import registry
    from executions.worker.inline import Inline

    call_command("fill_scratch", executions=executions, stdout=sys.stderr)
    get_user_model().objects.create_superuser("benchmark")

    @registry.durable_function
    def steps(event: Any, context: Any) -> None:
        for number in range(event):
            context.step(lambda: "ok", name=f"step {number}")

    with closing(Inline()) as engine:
        engine.add([registry.registered.pop()])
        for count in OPERATIONS:
            start.start("steps", str(count), name=f"steps-{count}")
            engine.settle()


def addresses() -> dict[str, str]:
    from executions.models import Execution, SearchField
    from executions.queries import paging

    rows = Execution.objects.order_by("-id")
    deep = rows.filter(id__lte=rows.values_list("id", flat=True)[rows.count() * 9 // 10])
    old = deep.filter(function="checkout", status="SUCCEEDED")[0]
    customer = SearchField.objects.get(execution=old, field="customer.id").value
    day = {"since": (old.started_at - timedelta(days=1)).isoformat(), "until": old.started_at.isoformat()}
    failed = rows.filter(status="FAILED", current_name="book courier")[0]
    group = {"failing": "yes", "function": "checkout", "step": failed.current_name, "error_type": failed.error_type}
    lists: dict[str, dict[str, Any]] = {
        "no filter": {},
        "a page nine tenths down": {"cursor": paging.page(deep, "-id", limit=1).next},
        "function": {"function": "refund"},
        "function and a rare, old version": {"function": "checkout", "version": "1"},
        "a common, old version": {"version": "2"},
        "status": {"status": "FAILED"},
        "a rare status": {"status": "TIMED_OUT"},
        "function and status, no match": {"function": "refund", "status": "FAILED"},
        "failed, not handled": {"status": "FAILED,TIMED_OUT", "handled": "no"},
        "a failure group": group,
        "waiting for a callback": {"waiting_for": "callback"},
        "waiting for anything": {"waiting_for": "anything"},
        "running": {"waiting_for": "nothing"},
        "overdue": {"overdue": "yes"},
        "a day, a week ago": day,
        "search: a name": {"q": old.name},
        "search: part of a name": {"q": old.name[-6:]},
        "search: an id": {"q": old.id},
        "search: an ARN": {"q": old.arn},
        "search: a common error": {"q": "declined"},
        "search: a rare error": {"q": "vat_number"},
        "search: a declared field": {"q": f"customer.id={customer}"},
        "search: no match": {"q": "no such thing"},
    }
    long = {count: rows.get(function="steps", name=f"steps-{count}").id for count in OPERATIONS}
    return {
        "overview": "/",
        **{f"list, {name}": f"/executions/?{urlencode(query)}" for name, query in lists.items()},
        "function, with its map": "/functions/checkout/",
        "function with many asleep, over 30 days": "/functions/onboarding/?period=30d",
        "inbox": "/approvals/",
        "execution": f"/executions/{old.id}/",
        **{f"execution of {count:,} operations": f"/executions/{found}/" for count, found in long.items()},
    }


def measure(databases: list[str]) -> dict[str, list[float]]:
    """Milliseconds by page, in the order of the databases."""
    from django.contrib.auth import get_user_model
    from django.test import Client

    visitors = {}
    for database in databases:
        use(database)
        client = Client(SERVER_NAME="localhost")
        client.force_login(get_user_model().objects.get(username="benchmark"))
        visitors[database] = client, addresses()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in visitors[databases[0]][1]:
        for database, (client, pages) in [*visitors.items()] * ROUNDS:
            use(database)
            assert client.get(pages[name]).status_code == 200, name  # and the new connection is warm
            for _ in range(REQUESTS):
                began = time.perf_counter()
                client.get(pages[name])
                times[name][database].append(1000 * (time.perf_counter() - began))
    return {name: [statistics.median(samples) for samples in taken.values()] for name, taken in times.items()}


def report(figures: dict[str, list[float]], large: int) -> None:
    print(f"{'ms':42}{SMALL:>10,}{large:>12,}{'ratio':>8}")
    for name, (few, many) in figures.items():
        print(f"{name:42}{few:10.1f}{many:12.1f}{many / few:8.2f}")
    short, long = (figures[f"execution of {count:,} operations"][1] for count in OPERATIONS)
    summary = {
        "worst_ratio": max(many / few for few, many in figures.values()),
        "slowest_ms": max(many for _, many in figures.values()),
        "long_execution_ratio": long / short,
    }
    print(json.dumps({name: round(value, 2) for name, value in summary.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--executions", type=int, default=1_000_000, help="the larger size")
    parser.add_argument("--keep", action="store_true", help="keep the databases, for the next run to use")
    options = parser.parse_args()
    if not (url := os.environ.get("DATABASE_URL", "")).startswith("postgres") or options.executions <= SMALL:
        parser.error(f"set DATABASE_URL to a PostgreSQL server, and --executions above {SMALL:,}")
    databases = {f"durable_dashboard_{size}": size for size in (SMALL, options.executions)}
    with tempfile.TemporaryDirectory() as folder, psycopg.connect(url, autocommit=True) as server:
        os.environ.update(DJANGO_SETTINGS_MODULE="durable_admin.settings", DURABLE_DATA_DIR=folder)
        django.setup()
        try:
            for database, size in databases.items():
                if not server.execute("SELECT FROM pg_database WHERE datname = %s", [database]).rowcount:
                    server.execute(f"CREATE DATABASE {database}")
                    use(database)
                    fill(size)
            report(measure(list(databases)), options.executions)
        finally:
            for database in () if options.keep else databases:
                server.execute(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")


if __name__ == "__main__":
    main()
