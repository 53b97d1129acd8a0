"""Holders that are real processes, and the demonstration under load."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from executions.database import clock, sql
from executions.idempotency import claims, holders
from executions.models import Execution, IdempotencyKey
from executions.services import idempotency_keys
from tests.support.runs import ADMIN
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CONSUMER = Path(__file__).with_name("consumer.py")


@pytest.fixture
def consumer(launch):
    with ExitStack() as stack:

        def run(*arguments, **environment):
            line = [
                sys.executable,
                CONSUMER,
                *(json.dumps(part) if isinstance(part, dict) else part for part in arguments),
            ]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(
                line, env=launch.environment | environment, cwd=launch.folder, text=True, **pipes
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def effects(launch):
    ledger = launch.folder / "effects"
    ledger.touch()
    return lambda: ledger.read_text().split()


def reply(process):
    output, errors = process.communicate("\n", timeout=300)
    assert process.returncode == 0, errors
    return json.loads(output)


def state():
    return idempotency_keys.get(ADMIN, IdempotencyKey.objects.get().id).state


@pytest.mark.parametrize("guard", ["plain", "atomic", "function"])
def test_100_keys_each_sent_20_times_at_once_give_100_effects_and_2000_replies(launch, consumer, effects, guard):
    if guard == "function":
        launch("worker", "--functions", CONSUMER)
    senders = [consumer("flood", guard, "5", "100") for _ in range(4)]
    eventually(lambda: len(list(launch.folder.glob("ready-*"))) == 4, 120)
    for sender in senders:
        print(file=sender.stdin, flush=True)
    replies = [(each["id"], each["by"]) for sender in senders for each in json.loads(sender.stdout.read() or "[]")]
    assert [sender.wait() for sender in senders] == [0] * 4, [sender.stderr.read() for sender in senders]
    eventually(lambda: not Execution.objects.exclude(status="SUCCEEDED").exists(), 120)

    assert sorted(effects(), key=int) == [str(key) for key in range(100)]
    assert list(Counter(replies).values()) == [20] * 100
    assert list(IdempotencyKey.objects.values_list("duplicates", flat=True)) == [19] * 100
    assert Group.objects.count() == (100 if guard == "atomic" else 0)


@pytest.mark.parametrize("death", ["die", "fork and die"])
def test_a_dead_holder_frees_its_key(consumer, effects, death):
    assert consumer("call", "plain", {"id": "a", "then": death}).wait(120) == -9
    eventually(lambda: state() == "abandoned")
    second = consumer("call", "plain", {"id": "a"})
    assert reply(second)["by"] == second.pid
    assert effects() == ["a", "a"]


def test_a_dead_holders_key_is_swept_if_no_duplicate_comes(consumer, effects, monkeypatch):
    consumer("call", "plain", {"id": "dead", "then": "die"}).wait(120)
    consumer("call", "plain", {"id": "slow", "then": "wait"})
    eventually(lambda: len(effects()) == 2, 120)
    monkeypatch.setattr(holders, "grace_seconds", lambda taken_at: 0)
    monkeypatch.setattr(clock, "_shift", 2 * 86400)
    claims.sweep()
    assert IdempotencyKey.objects.get().key == "slow"


def test_a_slow_holder_keeps_its_key_even_if_it_keeps_the_gil(consumer, effects):
    first = consumer("call", "plain", {"id": "a", "then": "keep the GIL"})
    eventually(effects, 120)
    patient = consumer("call", "plain", {"id": "a"})
    impatient = consumer("call", "plain", {"id": "a"}, WAIT=str(holders.grace_seconds(clock.now()) + 1))
    assert "KeyInProgress" in impatient.communicate(timeout=120)[1]
    assert state() == "in_progress"
    assert reply(first) == reply(patient) == {"id": "a", "by": first.pid}
    assert effects() == ["a"]


if connection.vendor == "postgresql":

    def test_a_holder_keeps_its_key_when_postgresql_drops_its_connection(consumer, effects):
        def sessions():
            mine = "(SELECT oid FROM pg_database WHERE datname = current_database())"
            return sql.run(f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND database = {mine}")

        first = consumer("call", "plain", {"id": "a", "then": "wait"})
        eventually(effects, 120)
        (dropped,) = sessions()
        sql.run("SELECT pg_terminate_backend(%s::int)", dropped)
        eventually(lambda: sessions() not in ([], [dropped]))
        second = consumer("call", "plain", {"id": "a"})
        assert reply(first) == reply(second)
        assert effects() == ["a"]


def test_atomic_writes_happen_exactly_once_under_sigkill(consumer):
    assert consumer("call", "atomic", {"id": "a", "then": "die"}).wait(120) == -9
    assert (Group.objects.count(), IdempotencyKey.objects.count()) == (0, 0)
    assert reply(consumer("call", "atomic", {"id": "a"})) == reply(consumer("call", "atomic", {"id": "a"}))
    assert Group.objects.count() == 1


def test_a_plain_script_works_on_an_empty_data_folder_and_may_fork(launch, consumer, effects):
    fresh = {"DATABASE_URL": "", "DURABLE_SECRET_KEY": "", "DURABLE_DATA_DIR": str(launch.folder / "fresh")}
    before, again, after, after_again = reply(consumer("fork", **fresh))
    assert (before, after) == (again, after_again)
    assert effects() == ["before", "after"]


def test_a_script_and_its_import_share_their_keys(launch, consumer, effects):
    first = reply(consumer("call", "plain", {"id": "a"}))
    code = f"import sys; sys.path.append({str(CONSUMER.parent)!r}); import consumer; consumer.plain(dict(id='a'))"
    subprocess.run([sys.executable, "-c", code], env=launch.environment, cwd=launch.folder, check=True)
    assert effects() == [first["id"]]
