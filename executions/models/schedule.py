from datetime import datetime

from django.db import models
from django.db.models import Q

from executions.models.fields import EncryptedTextField, JsonTextField


class Source(models.TextChoices):
    CODE = "code"
    TEMPLATE = "template"
    DASHBOARD = "dashboard"  # or the admin API


class Overlap(models.TextChoices):
    SKIP = "skip"
    QUEUE = "queue"
    ALLOW = "allow"


class Schedule(models.Model):
    """Every change to a schedule or its ticks is made under this row's lock."""

    id = models.UUIDField(primary_key=True)
    function = models.CharField(max_length=140)
    name = models.CharField(max_length=64, default="")
    source = models.CharField(max_length=9, choices=Source)
    cron = models.CharField(max_length=256)  # or an interval: see schedules/timing.py
    tz = models.CharField(max_length=64)
    starts_at = models.DateTimeField(null=True)
    ends_at = models.DateTimeField(null=True)
    overlap = models.CharField(max_length=5, choices=Overlap)
    input = EncryptedTextField(null=True)  # JSON text; null for the tick's time
    created_at = models.DateTimeField()
    revision = models.IntegerField(default=0)  # raised by what people and deploys do to it, but not by its ticks

    paused_at = models.DateTimeField(null=True)
    paused_by = models.CharField(max_length=200, default="")  # empty for a template's, which begins paused
    # Of one that is declared in code or a template.
    no_worker = models.BooleanField(default=False)  # no live worker has its function
    removed = models.BooleanField(default=False)  # the row stays, so that a rollback finds its pause and its ticks
    withdrawn_at = models.DateTimeField(null=True)  # when it was removed because the workers' code did not have it

    next_at = models.DateTimeField(null=True)  # the first tick that has not been dealt with
    due_at = models.DateTimeField(null=True)  # when a scheduler must look
    last_run = models.CharField(max_length=64, default="")  # a name, since that follows `continue_as_new`
    last_run_is_backfill = models.BooleanField(default=False)
    forgotten_until = models.DateTimeField(null=True)  # it is no longer known which ticks up to here ran
    last_statuses = JsonTextField(default=dict)  # of its latest executions by id, for when they have been purged

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["function", "name"],
                name="durable_schedule_name",
                condition=Q(source="dashboard") & ~Q(name=""),
            )
        ]
        indexes = [
            models.Index(fields=["due_at"], name="durable_schedule_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["function", "id"], name="durable_schedule_function"),
            models.Index(fields=["source"], name="durable_schedule_source"),
        ]

    def __str__(self) -> str:
        return f"{self.function}/{self.name}" if self.name else self.function

    @property
    def declared(self) -> bool:
        return self.source != Source.DASHBOARD

    @property
    def next_tick(self) -> datetime | None:
        """None while it does not tick."""
        return None if self.paused_at or self.no_worker or self.removed else self.next_at

    @property
    def state(self) -> str:
        return str(self.revision)


class Cause(models.TextChoices):
    CLOCK = "clock"
    RUN_NOW = "run_now"
    BACKFILL = "backfill"


class Outcome(models.TextChoices):
    QUEUED = "QUEUED"
    STARTED = "STARTED"
    SKIPPED = "SKIPPED"
    MISSED = "MISSED"
    REFUSED = "REFUSED"  # the function did not accept the start


# A tick with one of these has had its one execution, or is about to.
TAKEN = [Outcome.QUEUED.value, Outcome.STARTED.value]


class Tick(models.Model):
    """What became of one of a schedule's times. It outlives its execution, so that the time never runs again."""

    id = models.BigAutoField(primary_key=True)
    schedule = models.ForeignKey(Schedule, models.CASCADE, db_index=False, related_name="ticks")
    at = models.DateTimeField()  # only Run now's has a fraction of a second
    cause = models.CharField(max_length=8, choices=Cause)
    outcome = models.CharField(max_length=7, choices=Outcome)
    recorded_at = models.DateTimeField()
    requested_by = models.CharField(max_length=200, default="")
    execution_id = models.UUIDField(null=True)
    detail = EncryptedTextField(default="")  # a refusal's may quote the input
    # One row stands for all the ticks that one downtime missed, from `at` to `until`.
    count = models.IntegerField(default=1)
    until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["schedule", "at"], name="durable_tick_once", condition=Q(outcome__in=TAKEN))
        ]
        indexes = [
            models.Index(fields=["schedule", "id"], name="durable_tick_history"),
            models.Index(fields=["schedule", "outcome", "at"], name="durable_tick_outcome"),
        ]
