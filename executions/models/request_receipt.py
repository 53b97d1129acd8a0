from django.db import models

from executions.models.execution import part_of_execution


class RequestReceipt(models.Model):
    """What a Lambda call with a ClientToken was answered, so that a repeat of it changes nothing."""

    pk = models.CompositePrimaryKey("execution_id", "slot")
    execution = part_of_execution("request_receipts")
    slot = models.CharField(max_length=80)  # a later request in the same slot replaces the receipt
    digest = models.CharField(max_length=64)
    answer = models.TextField(default="")
    at = models.DateTimeField()
