from django.db import models
from django.db.models import Q

from executions.models.fields import EncryptedJsonField, EncryptedTextField


class AuditEntry(models.Model):
    """Who did what, when and why. It outlives the execution, so it holds no payload and no execution name."""

    at = models.DateTimeField()
    actor = models.CharField(max_length=200)
    access_key_id = models.CharField(max_length=32, null=True)  # if the actor is an API key, since names may repeat
    action = models.CharField(max_length=40)
    function = models.CharField(max_length=140, default="")
    execution_id = models.UUIDField(null=True)
    reason = EncryptedTextField(default="")
    details = EncryptedJsonField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["execution_id", "id"], name="durable_audit_execution", condition=Q(execution_id__isnull=False)
            ),
            models.Index(fields=["function", "id"], name="durable_audit_function"),
        ]


class AuditRetention(models.Model):
    """How long audit entries are kept. There is at most one row, and without it they are kept for ever."""

    id = models.IntegerField(primary_key=True, default=1)
    days = models.IntegerField()
    # The scheduler goes through the trail in the order of its ids, since no index on the time slows each action.
    next_sweep_at = models.DateTimeField()
    swept_to_id = models.BigIntegerField(default=0)
