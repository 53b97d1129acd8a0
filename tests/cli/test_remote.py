"""The operator's commands as real processes, against a real server."""

import json

import pytest

from tests.support.api import Api

FUNCTIONS = """
from durable_admin import durable_function, request_approval

@durable_function
def expense(event, context):
    context.logger.info("Café ☕")
    return request_approval(context, "Pay", group="finance").by
"""


@pytest.mark.slow
def test_each_role_works_through_a_server_and_leaves_nothing_behind(launch, tmp_path):
    (tmp_path / "functions.py").write_text(FUNCTIONS, encoding="utf-8")
    product = launch("up", "--functions=functions.py")
    tokens = {
        "operator": Api("operator").credentials.token,
        "viewer": Api("viewer", sees_data=False).credentials.token,
        "approver": Api("approver", groups=["finance"]).credentials.token,
        "nobody": "wrong",
    }
    folder = tmp_path / "unused"
    bare = {"DJANGO_SETTINGS_MODULE": "durable_admin.settings", "DATABASE_URL": "", "DURABLE_DATA_DIR": str(folder)}

    def run(role, *arguments, **variables):
        server = {"DURABLE_URL": f"http://127.0.0.1:{product.port}", "DURABLE_TOKEN": tokens[role]}
        return launch.command(*arguments, environment=bare | server | variables, input="")

    started = json.loads(run("operator", "start", "expense", "--name=e-1", '--input={"amount": 1.10}').stdout)
    assert launch.command("list", environment=bare).returncode == 6
    assert [run(role, "stop", "e-1").returncode for role in ("viewer", "nobody")] == [5, 5]
    while (answered := run("approver", "approve", "e-1")).returncode == 3:
        assert product.process.poll() is None
    assert answered.stdout == "Approved: Pay (expense e-1)\n"

    followed = run("operator", "tail", "e-1", PYTHONIOENCODING="ascii")
    assert followed.returncode == 0
    assert r"INFO | Caf\xe9 \u2615" in followed.stdout
    hidden = run("viewer", "tail", started["id"])
    assert hidden.returncode == 0
    assert "Caf" not in hidden.stdout
    assert "key:approver" in launch.command("describe", "e-1").stdout

    product.stop()
    assert run("operator", "list").returncode == 6
    assert not folder.exists()
