"""A PostgreSQL role that may not do all that the first migration needs."""

import re

import psycopg
import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from executions.server import startup
from tests.support.database import connected_to

if connection.vendor == "postgresql":

    @pytest.fixture
    def role():
        name = f"{connection.settings_dict['NAME']}_role"
        connection.cursor().execute(f"CREATE ROLE {name}")
        yield name
        connection.cursor().execute(f"DROP ROLE {name}")

    def test_each_missing_privilege_is_named_with_the_statement_that_gives_it(role, empty_database, monkeypatch):
        def refusal(command):
            with connected_to(as_role, monkeypatch), pytest.raises(CommandError) as refused:
                command()
            return re.search(r"run: (.*)", str(refused.value))[1]

        as_role = f"{empty_database}?options=-crole%3D{role}"
        with psycopg.connect(empty_database, autocommit=True) as administrator:
            administrator.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
            administrator.execute(refusal(startup.prepare))
            assert refusal(lambda: call_command("migrate", verbosity=0)) == "CREATE EXTENSION pg_trgm;"
            administrator.execute("CREATE SCHEMA extensions; CREATE EXTENSION pg_trgm SCHEMA extensions")
            assert "search_path = public, extensions" in refusal(startup.prepare)
            administrator.execute("ALTER EXTENSION pg_trgm SET SCHEMA public")
            with connected_to(as_role, monkeypatch):
                startup.prepare()
            assert administrator.execute("SELECT count(*) FROM executions_installation").fetchone() == (1,)
