from django.db import models
from django.db.models import Q

from executions.models.execution import part_of_execution
from executions.models.fields import EncryptedJsonField, EncryptedTextField, ExactTextField


class CallbackStatus(models.TextChoices):
    WAITING = "WAITING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    CLOSED = "CLOSED"  # its execution ended, its branch was abandoned, or a retry replaced it


class Callback(models.Model):
    """Every callback id ever handed out, so that a late answer can be told what happened."""

    id = models.CharField(primary_key=True, max_length=64)
    execution = part_of_execution("callbacks")
    function = models.CharField(max_length=140)
    operation_id = models.CharField(max_length=64)
    name = ExactTextField(default="")  # inside wait_for_callback, that operation's name
    status = models.CharField(max_length=9, choices=CallbackStatus)
    created_at = models.DateTimeField()
    times_out_at = models.DateTimeField(null=True)  # its own timeout or heartbeat timeout
    closes_at = models.DateTimeField()  # the earlier of that and the execution's deadline

    approval = EncryptedJsonField(null=True)  # from request_approval: title, details, schema
    group = models.CharField(max_length=150, default="")  # who may answer; empty for any approver
    announced = models.BooleanField(default=False)  # the scheduler has sent its webhook, or had none to send

    decided_at = models.DateTimeField(null=True)
    decided_by = models.CharField(max_length=200, default="")
    approved = models.BooleanField(null=True)
    comment = EncryptedTextField(default="")

    class Meta:
        indexes = [
            models.Index(fields=["execution"], name="durable_callback_execution"),
            models.Index(fields=["id"], name="durable_callback_new", condition=Q(status="WAITING", announced=False)),
            models.Index(fields=["closes_at", "id"], name="durable_callback_waiting", condition=Q(status="WAITING")),
            models.Index(
                fields=["decided_at", "id"], name="durable_callback_decided", condition=Q(decided_at__isnull=False)
            ),
            # A few requests for a person must be found among any number of callbacks for other systems.
            models.Index(
                fields=["closes_at", "id"],
                name="durable_approval_waiting",
                condition=Q(status="WAITING", approval__isnull=False),
            ),
            models.Index(
                fields=["decided_at", "id"],
                name="durable_approval_decided",
                condition=Q(decided_at__isnull=False, approval__isnull=False),
            ),
        ]
