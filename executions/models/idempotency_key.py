from django.db import models
from django.db.models import Q

from executions.models.execution import Execution
from executions.models.fields import ExactTextField, JsonTextField


class IdempotencyKey(models.Model):
    """The control table: one row for each piece of work that must not be done twice."""

    class Kind(models.TextChoices):
        FUNCTION = "function"
        DECORATOR = "decorator"
        POWERTOOLS = "powertools"

    kind = models.CharField(max_length=10, choices=Kind)
    scope = models.CharField(max_length=300)  # the function's name
    digest = models.CharField(max_length=64)
    key = ExactTextField(default="")  # readable and possibly cut short; the digest decides
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    expires_after = models.IntegerField(null=True)  # seconds from the finish; null for the execution's retention
    expires_at = models.DateTimeField(null=True)  # null while the work is unfinished
    duplicates = models.IntegerField(default=0)

    # The execution that it started or was taken in. The key may outlive it.
    execution = models.ForeignKey(
        Execution, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="keys"
    )
    outcome = JsonTextField(null=True)  # a function's key: the execution's version and last status

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "scope", "kind"], name="durable_key")]
        indexes = [
            models.Index(fields=["execution"], name="durable_key_execution", condition=Q(execution__isnull=False)),
            models.Index(fields=["expires_at"], name="durable_key_expiry", condition=Q(expires_at__isnull=False)),
        ]
