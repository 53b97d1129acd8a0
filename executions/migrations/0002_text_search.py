"""Trigram indexes, with which PostgreSQL finds part of a name or an error among millions. SQLite reads every row.

Their conditions are those of queries/matching.py. They leave out generated names and executions with no error, which
then cost nothing to write. With `fastupdate` a checkpoint would now and then pay for thousands of others.
"""

from django.db import migrations

INDEXES = {
    "durable_execution_name_text": ("name gin_trgm_ops", "replace(name, '-', '') <> replace(id::varchar, '-', '')"),
    "durable_execution_error_text": (
        "error_type gin_trgm_ops, error_message gin_trgm_ops",
        "error_type <> '' OR error_message <> ''",
    ),
}
STATISTICS = "durable_execution_versions"


def create(apps, editor):
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        for name, (columns, condition) in INDEXES.items():
            editor.execute(
                f"CREATE INDEX {name} ON executions_execution USING gin ({columns})"
                f" WITH (fastupdate = off) WHERE {condition}"
            )
        # Version numbers repeat between functions. The planner must not take the two for independent.
        editor.execute(f"CREATE STATISTICS {STATISTICS} (mcv) ON function, version FROM executions_execution")


def drop(apps, editor):
    for name in INDEXES:
        editor.execute(f"DROP INDEX IF EXISTS {name}")
    if editor.connection.vendor == "postgresql":
        editor.execute(f"DROP STATISTICS {STATISTICS}")


class Migration(migrations.Migration):
    dependencies = [("executions", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
