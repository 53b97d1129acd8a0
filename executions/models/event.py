from django.db import models
from django.db.models import Q

from executions.models.execution import part_of_execution
from executions.models.fields import DigestField, EncryptedJsonField, EncryptedTextField, ExactTextField
from executions.models.payload_fields import PayloadField

_READABLE_DETAILS = ("RetryDetails", "Duration", "ScheduledEndTimestamp", "StartTimestamp", "EndTimestamp", "RequestId")


class Event(models.Model):
    """One entry of the append-only history, numbered from 1 without gaps, as Lambda's history API serves it."""

    pk = models.CompositePrimaryKey("execution_id", "number")
    execution = part_of_execution("events")
    number = models.IntegerField()
    type = models.CharField(max_length=24)
    at = models.DateTimeField()
    operation_id = models.CharField(max_length=64, default="")
    parent_id = models.CharField(max_length=64, default="")
    name = ExactTextField(default="")
    sub_type = models.CharField(max_length=32, default="")
    payload = PayloadField(null=True)  # the Input or Result
    payload_event = models.IntegerField(null=True)  # an earlier event that holds the same payload
    error = EncryptedJsonField(null=True)  # Lambda's ErrorObject
    # The other members of Lambda's <type>Details, times in epoch seconds. Lower-case keys are ours.
    details = EncryptedJsonField(null=True, readable=_READABLE_DETAILS)

    class Meta:
        # The events of the execution and its invocations, among however many of its operations.
        indexes = [
            models.Index(fields=["execution", "number"], name="durable_event_lane", condition=Q(operation_id=""))
        ]


class LogLine(models.Model):
    execution = part_of_execution("logs")
    at = models.DateTimeField()
    level = models.CharField(max_length=8)
    message = EncryptedTextField()
    operation_id = models.CharField(max_length=64, default="")
    attempt = models.IntegerField(null=True)
    # Set on lines logged outside steps: replay gives the same line the same key, and it is stored once.
    replay_key = DigestField(max_length=32, null=True)

    class Meta:
        indexes = [models.Index(fields=["execution", "id"], name="durable_log_execution")]
        constraints = [
            models.UniqueConstraint(
                fields=["execution", "replay_key"], name="durable_log_once", condition=Q(replay_key__isnull=False)
            )
        ]
