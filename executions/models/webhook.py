from django.db import models
from django.db.models import Q

from executions.models.execution import part_of_execution
from executions.models.fields import ExactTextField


class Webhook(models.Model):
    """A message to deliver. One about a failure stays, emptied, to keep the rest of its burst quiet."""

    id = models.UUIDField(primary_key=True)
    execution = part_of_execution("webhooks")
    created_at = models.DateTimeField()
    body = models.TextField()  # JSON, as it is signed and sent
    next_attempt_at = models.DateTimeField(null=True)  # null once delivered
    attempts = models.IntegerField(default=0)
    last_error = ExactTextField(default="")

    failure_group = models.CharField(max_length=64, default="")  # a digest
    quiet_until = models.DateTimeField(null=True)
    unreported = models.IntegerField(default=0)  # failures of the group that it has kept quiet

    class Meta:
        indexes = [
            models.Index(fields=["execution"], name="durable_webhook_execution"),
            models.Index(
                fields=["next_attempt_at"], name="durable_webhook_due", condition=Q(next_attempt_at__isnull=False)
            ),
            models.Index(fields=["quiet_until"], name="durable_webhook_burst", condition=Q(quiet_until__isnull=False)),
        ]
