"""Bring rows that the first release wrote up to what search, erase and the scheduler now expect of them."""

from itertools import islice

from django.db import migrations
from django.db.models import Exists, F, OuterRef

from executions.formats import search_values
from executions.models.fields import escape

_AT_ONCE = 2000


def add_folded_digests(apps, editor):
    model = apps.get_model("executions", "SearchField")
    stored = model.objects.using(editor.connection.alias).values_list("field", "value").distinct().iterator(_AT_ONCE)
    digests = ((search_values.folded_digest(field, value), field, escape(value)) for field, value in stored)
    needed = (row for row in digests if row[0])
    with editor.connection.cursor() as cursor:
        while batch := list(islice(needed, _AT_ONCE)):
            cursor.executemany(
                f"UPDATE {model._meta.db_table} SET folded_digest = %s WHERE field = %s AND value = %s", batch
            )


def trace_orphaned_keys(apps, editor):
    """The search values of their executions are lost, so an erase has to look into these idempotency keys."""
    keys, executions, traces = (
        apps.get_model("executions", name).objects.using(editor.connection.alias)
        for name in ("IdempotencyKey", "Execution", "SearchTrace")
    )
    gone = ~Exists(executions.filter(id=OuterRef("execution_id")))
    orphans = keys.filter(gone, execution_id__isnull=False, erased=False).exclude(kind="function")
    ids = orphans.values_list("execution_id", flat=True).distinct().iterator(_AT_ONCE)
    while batch := list(islice(ids, _AT_ONCE)):
        traces.bulk_create(traces.model(execution_id=each, folded_digest="", digest="") for each in batch)


def watch_halted_jobs(apps, editor):
    jobs = apps.get_model("executions", "Job").objects.using(editor.connection.alias)
    jobs.filter(status__in=["TRIED", "HALTED"], due_at=None).update(due_at=F("created_at"))


class Migration(migrations.Migration):
    dependencies = [("executions", "0008_job_api_key")]
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (add_folded_digests, trace_orphaned_keys, watch_halted_jobs)
    ]
