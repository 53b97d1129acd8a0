"""AWS's requirement files, checked through boto3 against real processes that load the handlers from one template."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.lambda_api import aws_environment, new_key
from tests.support.product import SHARED
from tests.support.waiting import missing

HANDLERS = Path(__file__).parent / "handlers"
CONFORMANCE = SHARED / "conformance"


def template():
    def function(**properties):
        return {"Type": "AWS::Serverless::Function", "Properties": properties}

    resources = {"Echo": function(Handler="invokes.echo"), "Failing": function(Handler="invokes.failing")}
    for module in HANDLERS.glob("*.py"):
        for name in re.findall(r"^(?:def )?(case_\d+_\d+)", module.read_text(), re.MULTILINE):
            resources[name] = function(FunctionName=name.replace("_", "-"), Handler=f"{module.stem}.{name}")
    targets = {"ECHO": {"Fn::Sub": "${Echo.Arn}:$LATEST"}, "FAILING": {"Ref": "Failing"}}
    shared = {
        "Runtime": "python3.13",
        "CodeUri": str(HANDLERS),
        "DurableConfig": {"ExecutionTimeout": 7200},
        "Environment": {"Variables": targets},
    }
    return {"Globals": {"Function": shared}, "Resources": resources}


def test_every_requirement_is_met(launch, tmp_path):
    if not CONFORMANCE.is_dir():
        missing("AWS's conformance requirements in ../shared/conformance")
    (tmp_path / "template.json").write_text(json.dumps(template()))
    product = launch("up", "--template", "template.json")

    checked = subprocess.run(
        [sys.executable, CONFORMANCE / "check.py", "--endpoint", product.url],
        env=os.environ | aws_environment(new_key("operator"), product.url),
        capture_output=True,
        text=True,
    )

    cases = len(list(CONFORMANCE.glob("requirements/*/*.yaml")))
    assert checked.stdout.strip() == f"{cases} passed, 0 failed", checked.stdout + checked.stderr
