from django.db import models

from executions.models.execution import part_of_execution
from executions.models.fields import DigestField


class RequestReceipt(models.Model):
    """What a Lambda call with a ClientToken was answered, so that a repeat of it changes nothing."""

    pk = models.CompositePrimaryKey("execution_id", "slot")
    execution = part_of_execution("request_receipts")
    slot = models.CharField(max_length=80)  # a later request in the same slot replaces the receipt
    digest = DigestField(max_length=64)
    answer = models.TextField(default="")
    at = models.DateTimeField()
