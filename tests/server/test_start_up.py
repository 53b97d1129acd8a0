import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from tests.support.product import ROOT, free_port
from tests.support.runs import Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

DECLARE = "from durable_admin import durable_function\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            ["@durable_function(timeout=5401)\ndef slow(e, c): ..."],
            "'slow': timeout must be a whole number from 1 to 5,400",
        ),
        (["@durable_function(retention_days=0)\ndef f(e, c): ..."], "'f': retention_days must be"),
        (["@durable_function(timout=5)\ndef f(e, c): ..."], "there is no option 'timout'"),
        (["@durable_function\ndef f(e, c): ...\n" * 2], "'f' is registered twice"),
        (["@durable_function\ndef f(e, c): ..."] * 2, "'f' is registered twice"),
        (["import not_installed"], "Cannot load 0/app.py:"),
        (["import os; os._exit(0)"], "Cannot load 0/app.py: the process died"),
    ],
)
def test_a_wrong_declaration_stops_start_up_and_is_named(launch, files, message):
    arguments = []
    for number, text in enumerate(files):
        (launch.folder / str(number)).mkdir()
        (launch.folder / f"{number}/app.py").write_text(DECLARE + text)
        arguments += ["--functions", f"{number}/app.py"]
    done = launch.command("up", f"--port={free_port()}", *arguments)
    assert (done.returncode, "running at" in done.stdout) == (1, False)
    assert message in done.stderr


def test_another_secret_key_stops_start_up(launch):
    done = launch.command("scheduler", environment={"DURABLE_SECRET_KEY": "another"})
    assert (done.returncode, "not the one that this database was set up with" in done.stderr) == (1, True)


def test_two_ups_at_once_make_one_migration_and_one_secret_key(empty_database, launch):
    folder = launch.folder / "data"
    environment = {"DURABLE_DATA_DIR": str(folder), "DATABASE_URL": empty_database or "", "DURABLE_SECRET_KEY": ""}
    both = [launch("up", "--demo", environment=environment, wait=False) for _ in range(2)]
    for product in both:
        product.ready()
    opened = psycopg.connect(empty_database) if empty_database else sqlite3.connect(folder / "durable.sqlite3")
    with closing(opened) as database:
        applied = database.execute("SELECT app, name FROM django_migrations").fetchall()
        orders = database.execute("SELECT count(*) FROM executions_execution WHERE function = 'order'").fetchone()
    assert (len(applied), orders) == (len(set(applied)), (3,))
    assert [product.stop() for product in both] == [0, 0]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_reload_picks_up_an_edited_handler_and_outlasts_a_broken_one(launch):
    (launch.folder / "code").mkdir()
    app = launch.folder / "code/app.py"
    app.write_text(f"{DECLARE}@durable_function\ndef greet(event, context): return 'old'")
    product = launch("up", "--reload", "--functions", str(app))
    assert Run.start("greet").ended().result == "old"
    app.write_text("this is not Python")
    eventually(lambda: "Cannot load" in product.output)
    app.write_text(f"{DECLARE}@durable_function\ndef greet(event, context): return 'much newer'")
    assert Run.start("greet").ended().result == "much newer"
    assert product.stop() == 0


def test_declaring_a_function_needs_no_django_set_up(tmp_path):
    program = f"{DECLARE}durable_function(lambda e, c: 1, name='f')\nimport sys; assert 'django.db' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": str(ROOT)}, cwd=tmp_path, check=True)
