import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lambda_api import aws_environment, lambda_client, new_key
from tests.support.product import ROOT, free_port
from tests.support.runs import Run
from tests.support.waiting import eventually, missing


@pytest.fixture
def example(tmp_path):
    """A built copy of examples/typescript."""
    packages = Path(sys.prefix, "typescript/node_modules")
    if not (shutil.which("npm") and packages.is_dir()):
        missing("Node.js 20 or later, and the example's packages, which `make test` installs")
    copy = tmp_path / "typescript"
    shutil.copytree(ROOT / "examples/typescript", copy, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (copy / "node_modules").symlink_to(packages)
    subprocess.run(["npm", "run", "build"], cwd=copy, check=True)
    return copy


def test_the_example_runs_every_operation(example, launch):
    port, key = free_port(), new_key("operator", functions=["shipment"])
    product = launch(
        "up", "--functions", example / "functions.py", environment={"SHIPMENT_URL": f"http://127.0.0.1:{port}"}
    )
    aws = lambda_client(key, product.url)
    parcels = [{"weight": weight} for weight in range(1, 7)]
    environment = os.environ | aws_environment(key, product.url) | {"PORT": str(port)}
    with subprocess.Popen(["node", "dist/host.js"], cwd=example, env=environment) as host:
        try:
            run = Run.start("shipment", {"parcels": parcels})
            eventually(lambda: run.row.waiting_for == "callback" or run.row.ended, what="the callback")
            assert run.status == "RUNNING", run.error
            aws.send_durable_execution_callback_success(CallbackId=run.callbacks[0], Result=b"signed")
            result = run.ended().result
        finally:
            host.kill()

    reference = json.loads(run.operation("book").result)
    labels = [f"{reference}/{number}" for number in range(1, 7)]
    assert result == {"reference": reference, "labels": labels, "price": 46, "signature": "signed"}
    assert run.history.count("StepStarted") == 8
    assert run.history.count("WaitSucceeded") == 1
    assert [child.row.function for child in run.children] == ["quote"]
