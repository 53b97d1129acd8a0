"""Hints: that they wake workers, and that nothing depends on them."""

import json
import shutil
import signal
import time

import pytest
from django.db import connection, transaction

from executions import conf
from executions.broker import sender
from executions.broker.app import WAKE, queue_name
from executions.database import sql
from executions.models import Process
from tests.faults.site import request
from tests.support.runs import Run
from tests.support.servers import Redis
from tests.support.waiting import eventually

NO_POLLING = {"DJANGO_SETTINGS_MODULE": "tests.faults.settings_without_polling"}
EMBEDDED_QUEUE = {"REDIS_URL": ""}


def starter(launch, environment):
    """Starts executions through a web server that has this environment's broker."""
    web = launch("web", environment=environment)
    token = json.loads(launch.command("create_key", "client", "--role=operator").stdout)["token"]

    def start(function="quick", event=None):
        status, execution = request(web.port, token, "POST", f"/functions/{function}/executions", {"input": event})
        assert status == 201, execution
        return Run(execution["id"])

    return start


def consuming():
    return Process.objects.get(role="worker").consuming


def test_hints_alone_wake_a_worker_even_after_more_than_it_can_hold(worker):
    worker("--concurrency=2", environment=NO_POLLING)
    for _ in range(3):
        assert {run.ended().status for run in [Run.start("quick") for _ in range(10)]} == {"SUCCEEDED"}
    assert Run.start("countdown", {"n": 3}).ended().result == 3


def test_a_worker_outlives_rubbish_in_the_embedded_queue_and_its_removal(launch, worker):
    product = worker(environment=EMBEDDED_QUEUE | NO_POLLING)
    start, folder = starter(launch, EMBEDDED_QUEUE), conf.data_dir() / "queue"
    assert start().ended().status == "SUCCEEDED"
    envelope = {"properties": {"delivery_tag": "1"}, "content-type": "application/json", "content-encoding": "utf-8"}
    rubbish = [b"", b"\xff\xfe", b"[]", b"{}", b'{"body": "{', json.dumps(envelope | {"body": WAKE}).encode()]
    for number, content in enumerate(rubbish):
        (folder / f"{number}_0.{queue_name('quick', '$LATEST')}.msg").write_bytes(content)
    (folder / "stray").touch()

    assert start().ended().status == "SUCCEEDED"
    assert not list(folder.glob("?_0.*.msg"))

    shutil.rmtree(folder, ignore_errors=True)
    run = start()
    # That hint may have gone with the folder, and this worker does not poll.
    eventually(lambda: run.row.ended or (start() and time.sleep(0.5)), what="hints to get through again")
    assert product.process.poll() is None


@pytest.fixture
def own_redis():
    with Redis() as server:
        yield server


@pytest.mark.slow
@pytest.mark.skipif(connection.vendor != "postgresql", reason="on SQLite the lock would stop the heartbeat too")
def test_a_claim_that_waits_for_a_migration_is_not_blamed_on_the_broker(worker):
    worker(environment=NO_POLLING)
    run, beats = Run.start("quick").ended(), set()
    with transaction.atomic():
        sql.run("LOCK executions_execution IN SHARE MODE")
        sender.send("quick", run.row.version)
        eventually(lambda: sql.run("SELECT 1 FROM pg_locks WHERE NOT granted"), what="the claim to wait")
        eventually(lambda: beats.add(Process.objects.get(role="worker").seen_at) or len(beats) > 6)
        assert consuming()


def test_work_goes_on_while_redis_is_reset_frozen_and_down(launch, worker, own_redis, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    environment = {"REDIS_URL": own_redis.url, "TMPDIR": str(temporary)}
    product, start = worker(environment=environment), starter(launch, environment)

    runs = []
    for _ in range(20):
        runs.append(start())
        own_redis.command("CLIENT", "KILL", "TYPE", "normal")
        time.sleep(0.1)
    assert {run.ended().status for run in runs} == {"SUCCEEDED"}

    own_redis.process.send_signal(signal.SIGSTOP)
    try:
        # These return although Redis never will, for as long as the test looks.
        assert start().ended().status == "SUCCEEDED"
        eventually(lambda: not consuming(), what="the worker to say that it hears nothing")
        assert start("countdown", {"n": 2}).ended().result == 2
    finally:
        own_redis.process.send_signal(signal.SIGCONT)
    eventually(consuming, 120, "the worker to hear hints again")

    own_redis.stop(own_redis.CRASH)
    assert start().ended().status == "SUCCEEDED"
    eventually(lambda: not consuming())
    own_redis.start()
    eventually(consuming, 120, "the worker to hear hints again")

    assert product.process.poll() is None
    assert not own_redis.command("KEYS", "_kombu*")
    assert not list(temporary.iterdir())
