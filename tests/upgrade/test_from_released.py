"""What each released version stored opens whole in this one, its executions carry on, and it can be encrypted."""

import io
import json
import sqlite3
import subprocess
import sys
import tarfile
import urllib.request
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from durable_admin import Client
from tests.encryption.support import NEW
from tests.support.lambda_api import lambda_client
from tests.support.product import ROOT, alive
from tests.support.waiting import eventually, missing

RELEASES = ["8f56af3"]
HERE = Path(__file__).parent
FUNCTIONS = f"--functions={HERE / 'workflows.py'}"


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the git history, back to {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def fill_with(code, environment, folder):
    """Runs that release's worker until the executions are in place, and kills it in the middle of a step."""
    options = {"env": environment | {"PYTHONPATH": str(code)}, "cwd": folder, "text": True}
    manage = [sys.executable, code / "manage.py"]
    with subprocess.Popen([*manage, "worker", FUNCTIONS], stderr=subprocess.PIPE, **options) as worker:
        try:
            assert any("Worker ready" in line for line in worker.stderr)
            return json.loads(
                subprocess.check_output([sys.executable, HERE / "fill_released.py"], timeout=120, **options)
            )
        finally:
            family = psutil.Process(worker.pid).children(recursive=True)
            worker.kill()
            eventually(lambda: not any(map(alive, family)), what="its sandboxes to die")


def holds(new, old):
    """Whether `new` is `old`, but for members that were added."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


def dump(url):
    if url.startswith("postgres"):
        return subprocess.check_output(["pg_dump", "--data-only", url], text=True)
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
        return "\n".join(database.iterdump())


def encrypt_while_running(launch, token, ids):
    """Starts the product with an encryption key, and converts the rows. Returns a client for it."""
    database = launch.environment["DATABASE_URL"]
    secrets = ("@Example.com", "declined", "until the upgrade", "Ship it?", "packed")
    launch.environment["DURABLE_ENCRYPTION_KEYS"] = NEW
    client = Client(launch("up", FUNCTIONS).url, token)

    def exports():
        return [client.request("GET", f"/executions/{each}/export") | {"exported_at": None} for each in ids.values()]

    before, copy = exports(), dump(database)
    assert [text for text in secrets if text not in copy] == []
    converted = launch.command("encrypt")
    assert converted.returncode == 0, converted.stderr
    copy = dump(database)
    assert [text for text in secrets if text in copy] == []
    assert exports() == before
    return client


@pytest.mark.slow
@pytest.mark.parametrize("commit", RELEASES)
def test_stored_data_opens_whole_and_executions_carry_on(empty_database, launch, tmp_path, commit):
    effects = tmp_path / "effects"
    launch.environment |= {
        "DATABASE_URL": empty_database or f"sqlite:///{tmp_path}/upgraded.sqlite3",
        "EFFECTS": str(effects),
    }
    stored = fill_with(check_out(commit, tmp_path / "released"), launch.environment, tmp_path)
    exports = {name: json.loads(text) for name, text in stored["exports"].items()}
    ids = {name: export["execution"]["id"] for name, export in exports.items()}
    (tmp_path / "upgraded").touch()

    refused = launch.command("worker", FUNCTIONS)
    assert "needs migrating" in refused.stderr
    assert launch.command("migrate").returncode == 0
    product = launch("up", FUNCTIONS)
    client = Client(product.url, stored["api_key"]["token"])

    for name in ids.keys() - {"running"}:
        before = {part: value for part, value in exports[name].items() if part != "exported_at"}
        assert holds(client.request("GET", f"/executions/{ids[name]}/export"), before), name
    aws = lambda_client(SimpleNamespace(**stored["api_key"]), product.url)
    assert aws.get_durable_execution(DurableExecutionArn=exports["done"]["execution"]["arn"])["Result"] == '"receipt"'
    for path in ("", "functions/order/", "approvals/", *(f"executions/{each}/" for each in ids.values())):
        request = urllib.request.Request(f"{product.url}/{path}", headers={"Cookie": f"sessionid={stored['session']}"})
        with urllib.request.urlopen(request, timeout=60) as page:
            assert page.url == request.full_url

    assert [row["name"] for row in client.executions(q="email=done@example.com")] == ["done"]
    assert client.start("order", {"id": "done", "plan": "done"})["id"] == ids["done"]
    places = {place["name"]: (place["live"], place["failed"]) for place in client.function_map("order")["places"]}
    assert (places["cool off"], places["restock"], places["charge"][1]) == ((3, 0), (1, 0), 1)
    (tmp_path / "mapping.json").write_text(stored["exports"]["mapping"])
    checked = launch.command("check_replay", FUNCTIONS, "--file", "mapping.json")
    assert checked.returncode == 0, checked.stdout + checked.stderr

    client.retry(ids["failed"])
    client.resume(ids["paused"])
    client.succeed(next(client.callbacks(ids["approval"])), {"limit": 5})
    (child,) = client.executions(parent=ids["invoking"])
    for execution in (child, *(ids[name] for name in ("retrying", "paused", "mapping"))):
        client.wake(execution)
    assert {client.result(ids[name], timeout=120) for name in ids.keys() - {"asleep"}} == {"receipt"}

    # The one that still sleeps has only rows that the release wrote, and carries on from their encrypted form.
    product.stop()
    client = encrypt_while_running(launch, stored["api_key"]["token"], ids)
    assert [row["name"] for row in client.executions(q="email=done@example.com")] == ["done"]
    assert client.start("order", {"id": "done", "plan": "done"})["id"] == ids["done"]
    client.wake(ids["asleep"])
    assert {client.result(execution, timeout=120) for execution in ids.values()} == {"receipt"}

    # A step that had to run again has the token that it had before, so its line is the same.
    lines = Counter(effects.read_text().splitlines())
    assert len(lines) == (len(ids) + 1) * 5
    repeated = {tuple(line.split()[:2]) for line, count in lines.items() if count > 1}
    assert repeated == {("failed", "charge"), ("retrying", "charge"), ("running", "charge")}
