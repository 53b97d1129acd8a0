"""A handler's Django settings and PG* variables never get mixed up with the engine's."""

import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest
from django.conf import settings
from django.db import ConnectionHandler, connection
from psycopg import pq

from executions.functions import libpq_defaults, sam, sources
from executions.functions.registry import FunctionError
from executions.worker.sandboxes import Sandboxes
from tests.support.nginx import write_certificate
from tests.support.runs import Run
from tests.support.servers import Postgres
from tests.support.waiting import eventually

HANDLER = "\ndef handler(event, context): ...\n"
SET_UP = "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings'); django.setup()"
only_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="PG* variables are PostgreSQL's")


@pytest.fixture(scope="module")
def sandboxes():
    with closing(Sandboxes()) as sandboxes:
        yield sandboxes


@pytest.fixture
def template(tmp_path):
    def write(code, variables=""):
        (tmp_path / "app.py").write_text(f"import os, django\nfrom django.conf import settings\n{code}")
        (tmp_path / "boot.py").write_text(f"import os, django\n{SET_UP}")
        (tmp_path / "template.yaml").write_text(
            "Resources: {Main: {Type: AWS::Serverless::Function, Properties: "
            f"{{Runtime: python3.13, Handler: app.handler, Environment: {{Variables: {{{variables}}}}}}}}}}}"
        )
        return str(tmp_path / "template.yaml")

    return write


@pytest.mark.parametrize(
    ("code", "variables", "cause"),
    [
        ("", "DJANGO_SETTINGS_MODULE: shop.settings", "The template sets"),
        (SET_UP, "", "Line 3 of .*app.py sets DJANGO_SETTINGS_MODULE to shop.settings"),
        ("os.environ['DJANGO_SETTINGS_MODULE'] = 'shop.settings'", "", "Line 3"),
        ("import boot", "", "Line 2 of .*boot.py"),
        (f"def on_first_call(): {SET_UP}", "", "Line 3"),
        ("if not settings.configured: settings.configure(DATABASES={})", "", "Line 3 .* calls settings.configure"),
        ("os.environ.setdefault('django_settings_module'.upper(), 'shop.settings')", "", "It sets"),
    ],
)
def test_a_handler_with_its_own_settings_is_refused_before_it_runs(template, sandboxes, code, variables, cause):
    with pytest.raises(FunctionError, match=f"Main: {cause}.*worker's database.*register_remote"):
        sandboxes.discover(sam.sources(template(code + HANDLER, variables), {}))


def test_so_is_a_file_given_to_functions(template, sandboxes, tmp_path):
    template(f"open(__file__ + '.ran', 'w'); {SET_UP}")
    with pytest.raises(FunctionError, match=r"shop\.settings"):
        sandboxes.discover([sources.code(str(tmp_path / "app.py"))])
    assert not (tmp_path / "app.py.ran").exists()


@pytest.mark.parametrize(
    ("code", "variables"),
    [
        ("django.setup()", "DJANGO_SETTINGS_MODULE: tests.settings"),
        (SET_UP.replace("shop.settings", "tests.default_settings"), ""),
        (f"if __name__ == '__main__': {SET_UP}", ""),
        ("for_subprocess = dict(os.environ); for_subprocess['DJANGO_SETTINGS_MODULE'] = 'shop.settings'", ""),
        ("def set_up(camera): camera.settings.configure(zoom=2)", ""),
    ],
)
def test_a_handler_of_the_workers_own_project_loads(template, sandboxes, code, variables):
    assert settings.SETTINGS_MODULE == "tests.settings"
    assert list(sandboxes.discover(sam.sources(template(code + HANDLER, variables), {}))) == [("Main", "$LATEST")]


@pytest.mark.slow
def test_no_variable_of_libpq_changes_a_connection_with_a_password_and_tls(monkeypatch):
    with Postgres(user="durable", password="made-up") as server, TemporaryDirectory() as name:
        write_certificate(folder := Path(name))
        server.create_database("engine")
        (folder / "localhost.key").chmod(0o600)
        given = {"host": "127.0.0.1", "port": server.port, "user": "durable", "password": "made-up"}
        with psycopg.connect(**given, dbname="engine", autocommit=True) as admin:
            owner = os.stat(admin.execute("SHOW data_directory").fetchone()[0])
            for path in (folder, *folder.iterdir()):
                os.chown(path, owner.st_uid, owner.st_gid)
            admin.execute(f"ALTER SYSTEM SET ssl_cert_file = '{folder}/localhost.pem'")
            admin.execute(f"ALTER SYSTEM SET ssl_key_file = '{folder}/localhost.key'")
            admin.execute("ALTER SYSTEM SET ssl = on")
            admin.execute("SELECT pg_reload_conf()")
            eventually(lambda: admin.execute("SHOW ssl").fetchone() == ("on",))
        engine = {"ENGINE": "django.db.backends.postgresql", "NAME": "engine"}
        databases = ConnectionHandler({"default": engine | {key.upper(): value for key, value in given.items()}})
        monkeypatch.setattr(libpq_defaults, "connections", databases)

        with libpq_defaults.pinned():
            for option in pq.Conninfo.get_defaults():
                if option.envvar and option.envvar != b"PGSERVICE":
                    monkeypatch.setenv(option.envvar.decode(), "/nonsense")

        with psycopg.connect(**databases["default"].get_connection_params()) as pinned:
            assert (pinned.info.dbname, pinned.pgconn.ssl_in_use, pinned.pgconn.used_password) == ("engine", True, True)


@only_postgresql
def test_a_variable_that_cannot_be_pinned_is_refused(template, sandboxes):
    with pytest.raises(FunctionError, match="sets PGSERVICE"):
        sandboxes.discover(sam.sources(template(HANDLER, "PGSERVICE: shop"), {}))


def test_a_running_handler_keeps_its_variables_and_cannot_import_other_settings(template, launch):
    code = "def handler(event, context): return __import__('boot') if event else os.environ['PGSSLMODE']"
    variables = "PGSSLMODE: verify-full, PGOPTIONS: -c search_path=shop"
    launch("worker", "--template", template(code, variables))

    assert Run.start("Main").ended().result == "verify-full"
    assert "worker's database" in Run.start("Main", True).ended().row.error_message
