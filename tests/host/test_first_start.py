"""A host project before any worker has run, and the stand-alone command in its folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import transaction

import durable_admin
from executions.errors import NotFound
from executions.models import Execution
from tests.support.database import database_url
from tests.support.product import ROOT


def test_start_knows_the_functions_in_the_settings(engine, settings, tmp_path):
    (tmp_path / "flows.py").write_text("import durable_admin\n@durable_admin.durable_function\ndef ship(e, c): ...")
    settings.DURABLE_FUNCTIONS = [str(tmp_path / "flows.py")]
    with transaction.atomic():
        durable_admin.start("ship")
        transaction.set_rollback(True)
    assert durable_admin.start("ship").id == Execution.objects.get(status="RUNNING").id
    for unknown in ("shipp", "ship:2"):
        with pytest.raises(NotFound):
            durable_admin.start(unknown)


def test_durable_admin_makes_no_database_of_its_own_inside_a_project(tmp_path):
    project = shutil.copytree(Path(__file__).parent / "project", tmp_path / "project")
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "SHOP_DATABASE": database_url()}

    def python(program, *arguments, folder=project):
        line = [sys.executable, "-P", "-c", program, *arguments]
        return subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)

    command = "from durable_admin.script import main; main()"
    for refused in (python(command, "worker"), python("from durable_admin import start", folder=project / "shop")):
        assert (refused.returncode, "run commands with `python manage.py`" in refused.stderr) == (1, True)
    assert "shop.Staff" in python(command, "diffsettings", "--settings", "shop.settings").stdout
    assert not list(project.rglob(".durable"))
