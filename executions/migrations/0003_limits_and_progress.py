from django.db import migrations, models
from django.db.models import Exists, F, OuterRef

import executions.models.fields


def fill_in(apps, schema_editor):
    """Flag the waits that outlast their deadline, and take invoked functions' names off their callers' rows."""
    rows = apps.get_model("executions", "Execution").objects.using(schema_editor.connection.alias)
    operations = apps.get_model("executions", "Operation").objects.filter(execution_id=OuterRef("id"))
    may_end_sooner = operations.filter(type__in=["CALLBACK", "CHAINED_INVOKE"], status="STARTED", abandoned=False)
    sleeping = rows.filter(status="RUNNING", waiting_for__in=["timer", "retry"], due_at=F("deadline"))
    sleeping.filter(~Exists(may_end_sooner)).update(outlasts_deadline=True)
    unnamed_invoke = operations.filter(id=OuterRef("current_id"), type="CHAINED_INVOKE", name="")
    rows.exclude(current_id="").filter(Exists(unnamed_invoke)).update(current_name="unnamed invoke")
    refused_invoke = operations.filter(id=OuterRef("current_id"), type="CHAINED_INVOKE", child=None)
    rows.filter(Exists(refused_invoke), status="FAILED").update(
        error_message="The invoked function could not be started."
    )


class Migration(migrations.Migration):
    dependencies = [
        ("executions", "0002_text_search"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="execution",
            name="durable_execution_waiting",
        ),
        migrations.RemoveIndex(
            model_name="execution",
            name="durable_execution_failing",
        ),
        migrations.AddField(
            model_name="execution",
            name="current_place",
            field=models.CharField(db_default="", default="", max_length=12),
        ),
        migrations.AddField(
            model_name="execution",
            name="depth",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="failed_items",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="handled_failures",
            field=executions.models.fields.JsonTextField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="interruptions",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="log_lines",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="lost_workers",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="outlasts_deadline",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="execution",
            name="unfinished_items",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="worker_draining",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="execution",
            name="waiting_for",
            field=models.CharField(
                choices=[
                    ("retry", "Retry"),
                    ("callback", "Callback"),
                    ("invoke", "Invoke"),
                    ("timer", "Timer"),
                    ("recovery", "Recovery"),
                ],
                default="",
                max_length=8,
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("status", "RUNNING"), ("waiting_for__in", ["retry", "callback", "invoke", "timer", "recovery"])
                ),
                fields=["id", "waiting_for", "function"],
                name="durable_execution_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("handled_at", None),
                    models.Q(
                        ("status__in", ["FAILED", "TIMED_OUT"]),
                        models.Q(("status", "RUNNING"), ("waiting_for__in", ["retry", "recovery"])),
                        _connector="OR",
                    ),
                ),
                fields=["id", "function", "current_name", "error_type", "status", "purge_at"],
                name="durable_execution_failing",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("status", "SUCCEEDED"),
                    models.Q(("failed_items__gt", 0), ("unfinished_items__gt", 0), _connector="OR"),
                ),
                fields=["id", "function"],
                name="durable_execution_incomplete",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("outlasts_deadline", True)),
                fields=["id", "function"],
                name="durable_execution_outlasting",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("waiting_for__in", ["retry", "callback", "invoke", "timer", "recovery"])),
                fields=["function", "version", "current_place"],
                name="durable_execution_waits_at",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("status__in", ["FAILED", "TIMED_OUT"])),
                fields=["function", "ended_at", "version", "current_place", "purge_at"],
                name="durable_execution_failed_at",
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(("lost_workers__gte", 2), ("token__isnull", False)),
                fields=("worker",),
                name="durable_execution_suspect",
            ),
        ),
        migrations.RunPython(fill_in, migrations.RunPython.noop),
    ]
