from django.db import models

from executions.models.execution import part_of_execution
from executions.models.fields import JsonTextField


class PendingTelemetry(models.Model):
    """Something for the scheduler to export. It is written with the event that it follows, so exactly once."""

    class Kind(models.TextChoices):
        SPANS = "spans"  # of what has happened since the last such row
        FAILURE = "failure"  # for Sentry

    execution = part_of_execution("pending_telemetry")
    kind = models.CharField(max_length=7, choices=Kind)
    event = models.IntegerField()  # the number of the event that ended the invocation or execution
    # What the execution's row said then, which a retry or the next claim overwrites: see engine/telemetry.py.
    facts = JsonTextField()

    class Meta:
        indexes = [
            models.Index(fields=["execution"], name="durable_telemetry_execution"),
            models.Index(fields=["kind", "id"], name="durable_telemetry_queue"),
        ]
