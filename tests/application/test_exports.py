import os
import re
import subprocess
import sys

import pytest

import durable_admin
from tests.support.product import ROOT

SAMPLE = """
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import durable_admin
from durable_admin import Context, Cron, Limit, durable_function


@dataclass
class Order:
    total: Decimal


@durable_function(timeout=timedelta(minutes=1), schedule=Cron("0 9 * * *"), cancel_on=["cancelled"])
def charge(event: Order, context: Context) -> Decimal:
    paid = context.step(lambda: event.total, name="charge", undo=lambda total: -total, limit=Limit("bank", rate=1))
    paid.upper()  # attr-defined
    context.wait("soon")  # arg-type
    context.wait_for_signal("paid").data  # union-attr
    return paid


durable_function(time_out=5)  # call-overload
status: str = durable_admin.start(charge, Order(Decimal(1)), priority=1).status
durable_admin.start(charge, priority="high")  # arg-type
durable_admin.get("charge", name="first").cancell()  # attr-defined
durable_admin.strat  # attr-defined
"""


def test_every_export_exists():
    lazy = {name for names in (durable_admin._WITH_DJANGO | durable_admin._WITHOUT_DJANGO).values() for name in names}
    assert {getattr(durable_admin, name).__name__ for name in durable_admin.__all__} == lazy


def test_importing_starts_neither_django_nor_the_sdk(tmp_path):
    script = """
import sys, durable_admin
loaded = lambda: [name for name in ("django", "aws_durable_execution_sdk_python", "pydantic") if name in sys.modules]
print(loaded())
from durable_admin import Client, Context, Cron, Limit, NotFound, durable_function
print(loaded())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env={"PYTHONPATH": str(ROOT)}, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "[]\n['aws_durable_execution_sdk_python']\n", done.stderr


@pytest.mark.slow
def test_mypy_finds_the_mistakes_in_a_users_handler_and_nothing_else(tmp_path):
    (tmp_path / "shop.py").write_text(SAMPLE)
    # As for an installed package, whose own code mypy reads but does not report on.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "shop.py"]
    done = subprocess.run(
        command, env=os.environ | {"MYPYPATH": str(ROOT)}, cwd=tmp_path, capture_output=True, text=True
    )
    found = re.findall(r"^shop\.py:(\d+): error: .*\[([a-z-]+)\]$", done.stdout, re.MULTILINE)
    marked = [(str(number), line.partition("  # ")[2]) for number, line in enumerate(SAMPLE.split("\n"), 1)]
    assert found == [(number, code) for number, code in marked if code], done.stdout
    assert all((ROOT / package / "py.typed").exists() for package in ("durable_admin", "executions"))
