"""The `durable` fixture, used from a project of its own as a user would."""

import os
import subprocess
import sys

import pytest

from tests.support.product import ROOT

pytestmark = pytest.mark.slow

USERS_TESTS = """
import random, uuid
from datetime import timedelta

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration

from durable_admin import durable_function, request_approval


@durable_function(execution_timeout=timedelta(days=90))
def trial(event, context):
    plan = context.step(lambda step: {"days": 30} if step.attempt > 1 else 1 / 0, name="plan")
    context.wait(timedelta(days=plan["days"]))
    context.logger.info("asking")
    decision = request_approval(context, "Extend?", group="sales", timeout=timedelta(days=1), name="extend")
    return context.invoke("billing", {"extend": decision.approved})


@pytest.mark.parametrize("often", [False, True])
def test_waits_are_skipped_and_callbacks_answered(durable, often):
    durable.register(lambda event, context: event, "billing", durable=False)
    run = durable.start(trial, name="same-in-both", replay_after_every_checkpoint=often)
    assert (run.status, run.operation("plan").attempts, run.operation("plan").result) == ("RUNNING", 2, {"days": 30})
    assert (run.answer("extend").result, run.logs, len(run.children)) == ({"extend": True}, ["asking"], 1)


def test_time_can_run_out(durable):
    run = durable.start("trial")
    with pytest.raises(LookupError, match="it waits for .'extend'."):
        run.reject("other")
    durable.advance(days=2)
    with pytest.raises(AssertionError, match="FAILED at 'extend'"):
        run.result


def test_time_stands_still_while_an_answer_is_awaited(durable):
    @durable_function
    def race(event, context):
        return context.parallel([lambda b: b.create_callback("yes").result(), lambda b: b.wait(600)]).get_results()

    run = durable.start(race)
    assert [op.status for op in run.operations if op.type == "WAIT"] == ["STARTED"]
    assert run.answer("yes", 1).result == ["1", None]


def test_an_unregistered_handler(durable):
    assert durable.start(durable_execution(lambda event, context: context.wait(Duration.from_days(300)))).result is None


def test_forced_replay_exposes_a_changing_name(durable):
    @durable_function
    def fickle(event, context):
        for _ in range(2):
            context.step(lambda: 1, name=str(uuid.uuid4()))

    assert durable.start(fickle).status == "SUCCEEDED"
    assert "is not deterministic" in durable.start(fickle, replay_after_every_checkpoint=True).error["ErrorMessage"]


def test_forced_replay_exposes_a_changing_result(durable):
    with pytest.raises(AssertionError, match="not deterministic"):
        durable.start(durable_execution(lambda event, context: random.random()), replay_after_every_checkpoint=True)
"""
PROJECT_SETTINGS = """
SECRET_KEY = "only for this test"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "executions"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.sqlite3"}}
DATABASES["default"] |= {"OPTIONS": {"transaction_mode": "IMMEDIATE"}, "TEST": {"NAME": "test.sqlite3"}}
"""


@pytest.mark.parametrize(
    "options", [["-p", "no:django"], [], ["--ds=project"]], ids=["alone", "unconfigured", "django"]
)
def test_a_users_tests_pass_and_leave_nothing_behind(tmp_path, options):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    (tmp_path / "project.py").write_text(PROJECT_SETTINGS)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO", "DURABLE"))}
    # A developer's own database, which the fixture must leave alone.
    environment |= {"PYTHONPATH": str(ROOT), "DATABASE_URL": f"sqlite:///{tmp_path}/real.sqlite3"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "durable_admin.pytest_plugin", *options]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert "7 passed" in done.stdout, done.stdout + done.stderr
    assert not [*tmp_path.glob("*.sqlite3"), *tmp_path.glob(".durable")]
