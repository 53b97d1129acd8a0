"""The Compose file, without a Docker engine: its schema, its promises, and its very commands as local processes."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from examples.orders import an_order
from tests.faults.site import clean_environment, request
from tests.notifications.receiver import SECRET, Receiver
from tests.support.product import ROOT, free_port
from tests.support.servers import Postgres, Redis, postgres_program
from tests.support.waiting import eventually

FILE = ROOT / "docker-compose.yml"
SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "DURABLE_SECRET_KEY")


def services(dotenv):
    """With variables filled in as Compose does: ${NAME:-default}, ${NAME:+if set} and ${NAME:?error}."""

    def fill(match):
        name, kind, rest = match.groups()
        if kind == "+":
            return rest if dotenv.get(name) else ""
        return dotenv.get(name) or (rest if kind == "-" else dotenv[name])

    return json.loads(re.sub(r"\$\{(\w+):([-?+])([^}]*)}", fill, json.dumps(yaml.safe_load(FILE.read_text()))))[
        "services"
    ]


def test_it_matches_the_compose_schema():
    line = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec", FILE]
    checked = subprocess.run(line, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("left_out", SECRETS)
def test_no_secret_has_a_default(left_out):
    with pytest.raises(KeyError, match=left_out):
        services({name: "set" for name in SECRETS if name != left_out})


def test_only_the_web_server_is_published_and_every_service_is_watched():
    found = services(dict.fromkeys(SECRETS, "set"))
    assert {name: each["ports"] for name, each in found.items() if "ports" in each} == {"web": ["127.0.0.1:8000:8000"]}
    assert [name for name, each in found.items() if "healthcheck" not in each] == ["migrate"]
    assert found["postgres"]["volumes"] == ["database:/var/lib/postgresql/data"]


def test_the_image_runs_as_another_user_and_its_context_holds_the_package():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("FROM ")[2]
    assert re.findall(r"^USER (.+)", last_stage, re.MULTILINE) == ["10001"]
    kept = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    linked = [path for package in ("durable_admin", "executions") for path in (ROOT / package).iterdir()]
    needed = {path.resolve().relative_to(ROOT.resolve()).parts[0] for path in linked}
    assert needed | {"pyproject.toml", "README.md"} <= kept


def test_an_image_built_from_ours_is_used_and_its_code_is_not_hidden():
    found = services(dict.fromkeys(SECRETS, "set") | {"IMAGE": "shop"})
    assert [each["image"] for each in found.values() if "build" in each] == ["durable-admin"]
    for role in ("web", "worker", "scheduler"):
        assert (found[role]["image"], found[role]["working_dir"]) == ("shop", "/functions")
        assert [mount.split(":")[1] for mount in found[role]["volumes"]] == ["/mnt/functions"]


def test_a_folder_of_functions_becomes_the_working_folder():
    worker = services(dict.fromkeys(SECRETS, "set") | {"FUNCTIONS_DIR": "./shop"})["worker"]
    assert worker["volumes"] == [f"./shop:{worker['working_dir']}:ro"]


FAKE_DOCKER = """#!/bin/sh
echo "$@" >> calls
case "$2" in
    ps) printf 'old1\\nold2\\n'; if [ -e started ]; then printf 'new1\\nnew2\\n'; fi;;
    up) touch started; exit $UP_STATUS;;
esac
"""


@pytest.mark.parametrize(("status", "stopped"), [(0, ["old1", "old2"]), (1, ["new1", "new2"])])
def test_old_workers_stop_only_after_new_ones_are_healthy(tmp_path, status, stopped):
    (tmp_path / "docker").write_text(FAKE_DOCKER)
    (tmp_path / "docker").chmod(0o700)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "UP_STATUS": str(status)}

    done = subprocess.run([ROOT / "scripts/replace-workers.sh"], cwd=tmp_path, env=environment, capture_output=True)

    _, up, *later = (tmp_path / "calls").read_text().splitlines()
    assert done.returncode == status
    assert {"--wait", "--no-recreate", "worker=4"} < set(up.split())
    assert [name for call in later if call.startswith("stop") for name in call.split()[1:]] == stopped


class Stack:
    """Stands in for the engine. Only addresses change: service names, ports and 0.0.0.0 become ones on loopback."""

    def __init__(self, folder, dotenv, exits):
        self.services, self._folder, self._exits, self.port = services(dotenv), folder, exits, free_port()
        database, cache = self.services["postgres"], self.services["redis"]
        given = database["environment"]
        self.postgres = exits.enter_context(
            Postgres(*database["command"][1:], user=given["POSTGRES_USER"], password=given["POSTGRES_PASSWORD"])
        )
        self.postgres.create_database(given["POSTGRES_DB"])
        self.redis = exits.enter_context(Redis(*cache["command"][1:]))
        self._addresses = {
            "@postgres:5432": f"@127.0.0.1:{self.postgres.port}",
            "@redis:6379": f"@127.0.0.1:{self.redis.port}",
            "0.0.0.0": "127.0.0.1",
            "8000": str(self.port),
        }
        self._programs = {
            "durable-admin": [sys.executable, ROOT / "manage.py"],
            "python": [sys.executable],
            "pg_isready": [postgres_program("pg_isready"), "--port", str(self.postgres.port)],
            "redis-cli": ["redis-cli", "-p", str(self.redis.port)],
        }

    def _local(self, text):
        return re.sub(r"@postgres:5432|@redis:6379|^0\.0\.0\.0$|\b8000\b", lambda m: self._addresses[m[0]], text)

    def _call(self, service, words):
        given = self.services[service]["environment"]
        own = {name: self._local(value) for name, value in given.items() if value is not None}
        return {
            "args": [*self._programs[words[0]], *map(self._local, words[1:])],
            "env": clean_environment() | {"DURABLE_DATA_DIR": str(self._folder / service)} | own,
            "cwd": ROOT / "examples",
        }

    def run(self, service, words):
        return subprocess.run(**self._call(service, words), capture_output=True, text=True, timeout=120)

    def start(self, service):
        log = Path(self._folder, f"{service}-{os.urandom(3).hex()}.log")
        with log.open("w") as output:
            process = subprocess.Popen(**self._call(service, self.services[service]["command"]), stderr=output)
        self._exits.callback(process.wait, 60)
        self._exits.callback(process.terminate)
        return process, log

    def healthy(self, service):
        return self.run(service, self.services[service]["healthcheck"]["test"][1:]).returncode == 0


@pytest.mark.slow
def test_its_commands_and_environment_run_an_order(tmp_path):
    with ExitStack() as exits:
        receiver = exits.enter_context(Receiver())
        dotenv = {name: secrets.token_hex(32) for name in SECRETS}
        dotenv |= {
            "DURABLE_FUNCTIONS": "orders.py",
            "DURABLE_WEBHOOK_URL": receiver.url,
            "DURABLE_WEBHOOK_SECRET": SECRET,
        }
        stack = Stack(tmp_path, dotenv, exits)
        assert stack.healthy("postgres")
        assert stack.healthy("redis")
        assert stack.run("migrate", stack.services["migrate"]["command"]).returncode == 0
        assert not stack.healthy("worker")

        workers = ["worker"] * int(stack.services["worker"]["deploy"]["replicas"])
        started = [stack.start(service) for service in ("web", "scheduler", *workers)]
        eventually(lambda: all(map(stack.healthy, ("web", "worker", "scheduler"))), 120)
        assert stack.run("web", ["durable-admin", "check", "--deploy", "--fail-level=WARNING"]).returncode == 0
        token = json.loads(stack.run("web", ["durable-admin", "create_key", "shop", "--role=operator"]).stdout)["token"]

        _, order = request(
            stack.port, token, "POST", "/functions/order/executions", {"input": an_order(1, card="good")}
        )
        (message,) = eventually(receiver.messages)
        answer = {"result": {"shipping": "express"}}
        assert (
            request(stack.port, token, "POST", f"/callbacks/{message['data']['callback']['id']}/succeed", answer)[0]
            == 200
        )
        _, order = request(stack.port, token, "GET", f"/executions/{order['id']}?wait=50")
        assert order["result"]["status"] == "shipped"

        eventually(lambda: sum("Worker ready" in log.read_text() for _, log in started) == len(workers))
        for process, _ in started:
            process.terminate()
        assert [process.wait(60) for process, _ in started] == [0] * len(started)
        lines = [json.loads(line) for _, log in started for line in log.read_text().splitlines()]
        assert order["id"] in {line.get("execution_id") for line in lines}
        assert not [name for name in SECRETS if dotenv[name] in str(lines)]
