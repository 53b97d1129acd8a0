import django.db.models.deletion
import executions.models.fields
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "Viewer"),
                            ("approver", "Approver"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        max_length=8,
                    ),
                ),
                ("functions", executions.models.fields.JsonTextField(null=True)),
                ("sees_data", models.BooleanField(default=True)),
                ("name", models.CharField(max_length=100)),
                ("groups", executions.models.fields.JsonTextField(default=list)),
                ("access_key_id", models.CharField(max_length=32, unique=True)),
                ("encrypted_secret", models.TextField()),
                ("token_digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Function",
            fields=[
                ("name", models.CharField(max_length=140, primary_key=True, serialize=False)),
                ("timeout", models.IntegerField(null=True)),
                ("execution_timeout", models.IntegerField(null=True)),
                ("retention_days", models.IntegerField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("modified_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.IntegerField(default=1, primary_key=True, serialize=False)),
                ("key_fingerprint", models.CharField(max_length=64)),
                ("demo_started", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("role", models.CharField(choices=[("worker", "Worker"), ("scheduler", "Scheduler")], max_length=9)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.IntegerField()),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                ("functions", executions.models.fields.JsonTextField(default=list)),
                ("concurrency", models.IntegerField(default=0)),
                ("busy", models.IntegerField(default=0)),
                ("consuming", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("actor", models.CharField(max_length=200)),
                ("action", models.CharField(max_length=40)),
                ("function", models.CharField(default="", max_length=140)),
                ("execution_id", models.UUIDField(null=True)),
                ("reason", executions.models.fields.ExactTextField(default="")),
                ("details", executions.models.fields.JsonTextField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("execution_id__isnull", False)),
                        fields=["execution_id", "id"],
                        name="durable_audit_execution",
                    ),
                    models.Index(fields=["function", "id"], name="durable_audit_function"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("function", models.CharField(max_length=140)),
                ("version", models.CharField(max_length=16)),
                ("name", models.CharField(max_length=64)),
                ("durable", models.BooleanField(default=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("RUNNING", "Running"),
                            ("PAUSING", "Pausing"),
                            ("PAUSED", "Paused"),
                            ("SUCCEEDED", "Succeeded"),
                            ("FAILED", "Failed"),
                            ("TIMED_OUT", "Timed Out"),
                            ("STOPPED", "Stopped"),
                        ],
                        default="RUNNING",
                        max_length=9,
                    ),
                ),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField()),
                ("retries", models.IntegerField(default=0)),
                ("moved_from", models.CharField(default="", max_length=16)),
                ("timeout", models.IntegerField()),
                ("execution_timeout", models.IntegerField()),
                ("retention_days", models.IntegerField()),
                ("has_children", models.BooleanField(default=False)),
                ("awaited", models.BooleanField(default=False)),
                ("keyed", models.BooleanField(default=False)),
                ("revision", models.IntegerField(default=0)),
                ("last_event", models.IntegerField(default=0)),
                ("operation_count", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("ready_at", models.DateTimeField(null=True)),
                ("scheduler_failures", models.IntegerField(default=0)),
                ("scheduler_error", executions.models.fields.ExactTextField(default="")),
                ("token", models.CharField(max_length=32, null=True)),
                ("worker", models.CharField(default="", max_length=100)),
                ("invoked_at", models.DateTimeField(null=True)),
                ("invocations", models.IntegerField(default=0)),
                ("lease_until", models.DateTimeField(null=True)),
                ("lease_lapsed", models.BooleanField(default=False)),
                ("claim_revision", models.IntegerField(default=0)),
                ("replayed_revision", models.IntegerField(default=0)),
                ("checkpoints", models.IntegerField(default=0)),
                ("outlived", models.BooleanField(default=False)),
                ("kill", models.BooleanField(default=False)),
                ("crashes", models.IntegerField(default=0)),
                ("paused_at", models.DateTimeField(null=True)),
                ("pause_reason", executions.models.fields.ExactTextField(default="")),
                ("deadline_paused", models.BooleanField(default=False)),
                ("paused_by_function", models.BooleanField(default=False)),
                (
                    "waiting_for",
                    models.CharField(
                        choices=[
                            ("retry", "Retry"),
                            ("callback", "Callback"),
                            ("invoke", "Invoke"),
                            ("timer", "Timer"),
                        ],
                        default="",
                        max_length=8,
                    ),
                ),
                ("waiting_since", models.DateTimeField(null=True)),
                ("current_id", models.CharField(default="", max_length=64)),
                ("current_name", executions.models.fields.ExactTextField(default="")),
                ("error_type", executions.models.fields.ExactTextField(default="")),
                ("error_message", executions.models.fields.ExactTextField(default="")),
                ("handled_at", models.DateTimeField(null=True)),
                ("tallied", models.BooleanField(default=True)),
                ("announced", models.BooleanField(default=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("on_hold", models.BooleanField(default=False)),
                ("purge_at", models.DateTimeField(null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("type", models.CharField(max_length=24)),
                ("at", models.DateTimeField()),
                ("operation_id", models.CharField(default="", max_length=64)),
                ("parent_id", models.CharField(default="", max_length=64)),
                ("name", executions.models.fields.ExactTextField(default="")),
                ("sub_type", models.CharField(default="", max_length=32)),
                ("payload", executions.models.fields.ExactTextField(null=True)),
                ("error", executions.models.fields.JsonTextField(null=True)),
                ("details", executions.models.fields.JsonTextField(null=True)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Callback",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("function", models.CharField(max_length=140)),
                ("operation_id", models.CharField(max_length=64)),
                ("name", executions.models.fields.ExactTextField(default="")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("WAITING", "Waiting"),
                            ("SUCCEEDED", "Succeeded"),
                            ("FAILED", "Failed"),
                            ("TIMED_OUT", "Timed Out"),
                            ("CLOSED", "Closed"),
                        ],
                        max_length=9,
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("times_out_at", models.DateTimeField(null=True)),
                ("closes_at", models.DateTimeField()),
                ("approval", executions.models.fields.JsonTextField(null=True)),
                ("group", models.CharField(default="", max_length=150)),
                ("announced", models.BooleanField(default=False)),
                ("decided_at", models.DateTimeField(null=True)),
                ("decided_by", models.CharField(default="", max_length=200)),
                ("approved", models.BooleanField(null=True)),
                ("comment", executions.models.fields.ExactTextField(default="")),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="callbacks",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FunctionVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.CharField(max_length=16)),
                ("durable", models.BooleanField(default=True)),
                ("timeout", models.IntegerField()),
                ("execution_timeout", models.IntegerField()),
                ("retention_days", models.IntegerField()),
                ("max_concurrency", models.IntegerField(null=True)),
                ("idempotency_key", models.TextField(default="")),
                ("idempotency_expires_after", models.IntegerField(null=True)),
                ("search", executions.models.fields.JsonTextField(default=list)),
                ("aliases", executions.models.fields.JsonTextField(default=list)),
                ("description", models.TextField(default="")),
                ("example", executions.models.fields.JsonTextField(null=True)),
                ("handler", models.TextField(default="")),
                ("registered_at", models.DateTimeField()),
                ("deployed", models.BooleanField(default=True)),
                (
                    "function",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="executions.function"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("function", "Durable function"),
                            ("decorator", "@idempotent"),
                            ("powertools", "Powertools"),
                        ],
                        max_length=10,
                    ),
                ),
                ("scope", models.CharField(max_length=300)),
                ("digest", models.CharField(max_length=64)),
                ("key", executions.models.fields.ExactTextField(default="")),
                ("created_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("expires_after", models.IntegerField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("duplicates", models.IntegerField(default=0)),
                ("outcome", executions.models.fields.JsonTextField(null=True)),
                ("holder", models.BigIntegerField(null=True)),
                ("held_until", models.DateTimeField(null=True)),
                ("fingerprints", executions.models.fields.JsonTextField(null=True)),
                ("result", executions.models.fields.ExactTextField(null=True)),
                ("unstored", executions.models.fields.ExactTextField(default="")),
                ("erased", models.BooleanField(default=False)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="keys",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("action", models.CharField(max_length=16)),
                ("options", executions.models.fields.JsonTextField(default=dict)),
                ("reason", executions.models.fields.ExactTextField(default="")),
                ("function", models.CharField(default="", max_length=140)),
                ("releases_function", models.BooleanField(default=False)),
                ("dry_run", models.BooleanField(default=False)),
                ("parameters", executions.models.fields.JsonTextField(null=True)),
                ("created_by", models.CharField(max_length=200)),
                ("acts_as", models.CharField(max_length=200)),
                ("reach", executions.models.fields.JsonTextField(null=True)),
                ("created_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("DRAFT", "Draft"),
                            ("RUNNING", "Running"),
                            ("TRIED", "Tried"),
                            ("HALTED", "Halted"),
                            ("COMPLETED", "Completed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="DRAFT",
                        max_length=9,
                    ),
                ),
                ("halt_reason", executions.models.fields.ExactTextField(default="")),
                ("total", models.IntegerField(default=0)),
                ("left_out", models.IntegerField(default=0)),
                ("counts", executions.models.fields.JsonTextField(default=dict)),
                ("rate", models.FloatField(null=True)),
                ("trial", models.IntegerField(null=True)),
                ("at_once", models.IntegerField(null=True)),
                ("halt_after", models.IntegerField(null=True)),
                ("latest", executions.models.fields.JsonTextField(default=list)),
                ("last_item", models.UUIDField(null=True)),
                ("next_item_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="durable_job_due"
                    ),
                    models.Index(fields=["function", "id"], name="durable_job_function"),
                ],
            },
        ),
        migrations.CreateModel(
            name="JobItem",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job_id", "execution_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("execution_id", models.UUIDField()),
                ("retries", models.IntegerField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("PENDING", "Pending"),
                            ("RUNNING", "Running"),
                            ("WAITING", "Waiting"),
                            ("SUCCEEDED", "Succeeded"),
                            ("FAILED", "Failed"),
                            ("SKIPPED", "Skipped"),
                            ("SET_ASIDE", "Set Aside"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        max_length=9,
                    ),
                ),
                ("detail", executions.models.fields.ExactTextField(default="")),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="executions.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LogLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("level", models.CharField(max_length=8)),
                ("message", executions.models.fields.ExactTextField()),
                ("operation_id", models.CharField(default="", max_length=64)),
                ("attempt", models.IntegerField(null=True)),
                ("replay_key", models.CharField(max_length=32, null=True)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="logs",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "Viewer"),
                            ("approver", "Approver"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        max_length=8,
                    ),
                ),
                ("functions", executions.models.fields.JsonTextField(null=True)),
                ("sees_data", models.BooleanField(default=True)),
                ("managed", models.BooleanField(default=False)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="durable_member",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id", "id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("id", models.CharField(max_length=64)),
                ("parent_id", models.CharField(default="", max_length=64)),
                ("name", executions.models.fields.ExactTextField(default="")),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("EXECUTION", "Execution"),
                            ("CONTEXT", "Context"),
                            ("STEP", "Step"),
                            ("WAIT", "Wait"),
                            ("CALLBACK", "Callback"),
                            ("CHAINED_INVOKE", "Chained Invoke"),
                        ],
                        max_length=14,
                    ),
                ),
                ("sub_type", models.CharField(default="", max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("STARTED", "Started"),
                            ("PENDING", "Pending"),
                            ("READY", "Ready"),
                            ("SUCCEEDED", "Succeeded"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                            ("TIMED_OUT", "Timed Out"),
                            ("STOPPED", "Stopped"),
                        ],
                        max_length=9,
                    ),
                ),
                ("sequence", models.IntegerField()),
                ("path", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("attempt", models.IntegerField(default=0)),
                ("result", executions.models.fields.ExactTextField(null=True)),
                ("error", executions.models.fields.JsonTextField(null=True)),
                ("options", executions.models.fields.JsonTextField(null=True)),
                ("at_most_once", models.BooleanField(default=False)),
                ("replay_children", models.BooleanField(default=False)),
                ("callback_id", models.CharField(default="", max_length=64)),
                ("revision", models.IntegerField(default=0)),
                ("woke", models.BooleanField(default=False)),
                ("abandoned", models.BooleanField(default=False)),
                ("discarded", models.BooleanField(default=False)),
                ("generation", models.IntegerField(default=0)),
                ("unrecorded", executions.models.fields.JsonTextField(null=True)),
                (
                    "child",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="callers",
                        to="executions.execution",
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="operations",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Purge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("requested_by", models.CharField(max_length=200)),
                ("requested_at", models.DateTimeField()),
                ("functions", executions.models.fields.JsonTextField(null=True)),
                ("executions", models.IntegerField()),
                ("keys", models.IntegerField()),
                ("finished_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("finished_at", None)), fields=["id"], name="durable_purge_open")
                ],
            },
        ),
        migrations.CreateModel(
            name="RequestReceipt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id", "slot", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("slot", models.CharField(max_length=80)),
                ("digest", models.CharField(max_length=64)),
                ("answer", models.TextField(default="")),
                ("at", models.DateTimeField()),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="request_receipts",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ResultCopy",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id", "key_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="result_copies",
                        to="executions.execution",
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="executions.idempotencykey",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SearchField",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id", "field", "value", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("field", models.CharField(max_length=200)),
                ("value", executions.models.fields.ExactTextField()),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="search_fields",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.CharField(max_length=64)),
                ("address", models.CharField(max_length=64)),
                ("at", models.DateTimeField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["account", "at"], name="durable_sign_in_account"),
                    models.Index(fields=["address", "at"], name="durable_sign_in_address"),
                    models.Index(fields=["at"], name="durable_sign_in_age"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("period", models.CharField(max_length=3)),
                ("starts_at", models.DateTimeField()),
                ("function", models.CharField(max_length=140)),
                ("succeeded", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("timed_out", models.IntegerField(default=0)),
                ("stopped", models.IntegerField(default=0)),
                ("durations", executions.models.fields.JsonTextField(default=dict)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("period", "starts_at", "function"), name="durable_tally")
                ],
            },
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("body", models.TextField()),
                ("next_attempt_at", models.DateTimeField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("last_error", executions.models.fields.ExactTextField(default="")),
                ("failure_group", models.CharField(default="", max_length=64)),
                ("quiet_until", models.DateTimeField(null=True)),
                ("unreported", models.IntegerField(default=0)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="webhooks",
                        to="executions.execution",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["function", "id"], name="durable_execution_function"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["status", "id", "function", "version"], name="durable_execution_status"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["function", "version", "id"], name="durable_execution_version"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("status", "RUNNING"), ("waiting_for__in", ["retry", "callback", "invoke", "timer"])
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
                        models.Q(("status", "RUNNING"), ("waiting_for", "retry")),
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
                condition=models.Q(("handled_at__isnull", False)), fields=["id"], name="durable_execution_handled"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(condition=models.Q(("on_hold", True)), fields=["id"], name="durable_execution_on_hold"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("paused_by_function", True)),
                fields=["function", "id"],
                name="durable_execution_held",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="durable_execution_due"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("ready_at__isnull", False), ("status", "RUNNING"), ("token__isnull", True)),
                fields=["function", "version", "ready_at"],
                name="durable_execution_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("token__isnull", False)), fields=["function"], name="durable_execution_invoked"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["parent"], name="durable_execution_parent"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("tallied", False)), fields=["id"], name="durable_execution_untallied"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("announced", False)), fields=["id"], name="durable_execution_unannounced"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("purge_at__isnull", False)), fields=["purge_at"], name="durable_execution_purge"
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(fields=("name", "function"), name="durable_execution_name"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("operation_id", "")), fields=["execution", "number"], name="durable_event_lane"
            ),
        ),
        migrations.AddIndex(
            model_name="callback",
            index=models.Index(fields=["execution"], name="durable_callback_execution"),
        ),
        migrations.AddIndex(
            model_name="callback",
            index=models.Index(
                condition=models.Q(("announced", False), ("status", "WAITING")),
                fields=["id"],
                name="durable_callback_new",
            ),
        ),
        migrations.AddIndex(
            model_name="callback",
            index=models.Index(
                condition=models.Q(("status", "WAITING")), fields=["closes_at", "id"], name="durable_callback_waiting"
            ),
        ),
        migrations.AddIndex(
            model_name="callback",
            index=models.Index(
                condition=models.Q(("decided_at__isnull", False)),
                fields=["decided_at", "id"],
                name="durable_callback_decided",
            ),
        ),
        migrations.AddConstraint(
            model_name="functionversion",
            constraint=models.UniqueConstraint(fields=("function", "version"), name="durable_function_version"),
        ),
        migrations.AddIndex(
            model_name="idempotencykey",
            index=models.Index(
                condition=models.Q(("execution__isnull", False)), fields=["execution"], name="durable_key_execution"
            ),
        ),
        migrations.AddIndex(
            model_name="idempotencykey",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False)), fields=["expires_at"], name="durable_key_expiry"
            ),
        ),
        migrations.AddIndex(
            model_name="idempotencykey",
            index=models.Index(
                condition=models.Q(("holder__isnull", False)), fields=["created_at"], name="durable_key_held"
            ),
        ),
        migrations.AddConstraint(
            model_name="idempotencykey",
            constraint=models.UniqueConstraint(fields=("digest", "scope", "kind"), name="durable_key"),
        ),
        migrations.AddIndex(
            model_name="jobitem",
            index=models.Index(fields=["job", "outcome", "execution_id"], name="durable_job_item_outcome"),
        ),
        migrations.AddIndex(
            model_name="logline",
            index=models.Index(fields=["execution", "id"], name="durable_log_execution"),
        ),
        migrations.AddConstraint(
            model_name="logline",
            constraint=models.UniqueConstraint(
                condition=models.Q(("replay_key__isnull", False)),
                fields=("execution", "replay_key"),
                name="durable_log_once",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(fields=["execution", "parent_id", "sequence"], name="durable_operation_tree"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("child__isnull", False)), fields=["child"], name="durable_operation_child"
            ),
        ),
        migrations.AddIndex(
            model_name="resultcopy",
            index=models.Index(fields=["key"], name="durable_copy_key"),
        ),
        migrations.AddIndex(
            model_name="searchfield",
            index=models.Index(fields=["field", "value", "execution"], name="durable_search_value"),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(fields=["execution"], name="durable_webhook_execution"),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(
                condition=models.Q(("next_attempt_at__isnull", False)),
                fields=["next_attempt_at"],
                name="durable_webhook_due",
            ),
        ),
        migrations.AddIndex(
            model_name="webhook",
            index=models.Index(
                condition=models.Q(("quiet_until__isnull", False)), fields=["quiet_until"], name="durable_webhook_burst"
            ),
        ),
    ]
