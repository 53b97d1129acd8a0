"""Saying, before a migration begins, which PostgreSQL privilege it would fail for want of."""

from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError, connections

_ROLE = """SELECT quote_ident(current_user), quote_ident(current_database()),
    has_schema_privilege(current_schema(), 'CREATE'), quote_ident(coalesce(current_schema(), 'public'))"""
_TRIGRAMS = """SELECT pg_opclass_is_visible(oid), opcnamespace::regnamespace::text
    FROM pg_opclass WHERE opcname = 'gin_trgm_ops'"""


def check_before_migrating(using: str, plan: list[tuple[Any, bool]] | None = None, **_: Any) -> None:
    """Receives `pre_migrate`, so it covers Django's own `migrate` command too."""
    ahead = {str(migration) for migration, backwards in plan or () if not backwards}
    if connections[using].vendor != "postgresql" or "executions.0002_text_search" not in ahead:
        return
    with connections[using].cursor() as cursor:
        cursor.execute(_ROLE)
        role, database, may_create, schema = cursor.fetchone()
        if not may_create:
            raise CommandError(
                f"The role {role} may not create tables in the database {database}. Have an administrator connect to "
                f"it and run: GRANT USAGE, CREATE ON SCHEMA {schema} TO {role};"
            )
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        except DatabaseError as error:
            reason = str(error).partition("\n")[0]
            raise CommandError(
                f"Search needs PostgreSQL's extension pg_trgm, and the role {role} could not create it: {reason}. Have "
                f"an administrator connect to the database {database} and run: CREATE EXTENSION pg_trgm;"
            ) from None
        cursor.execute(_TRIGRAMS)
        visible, home = cursor.fetchone()
        if not visible:
            raise CommandError(
                f"Search needs PostgreSQL's extension pg_trgm, which is in the schema {home}, where the role {role} "
                f"does not look. Have an administrator run: GRANT USAGE ON SCHEMA {home} TO {role}; "
                f"ALTER ROLE {role} IN DATABASE {database} SET search_path = {schema}, {home};"
            )
