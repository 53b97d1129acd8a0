from django.db import models
from django.db.models import Q

from executions.models.fields import ExactTextField, JsonTextField


class AuditEntry(models.Model):
    """Who did what, when and why. It outlives the execution, so it holds no payload and no execution name."""

    at = models.DateTimeField()
    actor = models.CharField(max_length=200)
    access_key_id = models.CharField(max_length=32, null=True)  # if the actor is an API key, since names may repeat
    action = models.CharField(max_length=40)
    function = models.CharField(max_length=140, default="")
    execution_id = models.UUIDField(null=True)
    reason = ExactTextField(default="")
    details = JsonTextField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["execution_id", "id"], name="durable_audit_execution", condition=Q(execution_id__isnull=False)
            ),
            models.Index(fields=["function", "id"], name="durable_audit_function"),
        ]
