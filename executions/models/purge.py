from datetime import datetime

from django.db import models

from executions.models.fields import DigestField, JsonTextField


class Purge(models.Model):
    """A purge that someone asked for. Its progress is what it found less what is left, whoever does the deleting."""

    requested_by = models.CharField(max_length=200)
    requested_at = models.DateTimeField()
    previewed_at = models.DateTimeField(null=True)
    functions = JsonTextField(null=True)  # names; null for all
    executions = models.IntegerField()
    keys = models.IntegerField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["id"], name="durable_purge_open", condition=models.Q(finished_at=None))]

    @property
    def cutoff(self) -> datetime:
        """It covers what had expired by then."""
        return self.previewed_at or self.requested_at


class PurgeCount(models.Model):
    """What was purged of one function on one day, by the scheduler or by hand."""

    pk = models.CompositePrimaryKey("day", "function")
    day = models.DateField()  # in UTC
    function = models.CharField(max_length=140)  # empty for idempotency keys that belong to no durable function
    executions = models.BigIntegerField()
    keys = models.BigIntegerField()


class SearchTrace(models.Model):
    """Hashes of a removed execution's search value, which lead an erase to its idempotency keys and audit reasons."""

    execution_id = models.UUIDField()
    folded_digest = DigestField(max_length=32)  # empty if the execution was removed before traces were kept
    digest = DigestField(max_length=32)  # empty if it may have been the value of a parent about someone else

    class Meta:
        indexes = [
            models.Index(fields=["folded_digest"], name="durable_trace_folded"),
            models.Index(fields=["execution_id"], name="durable_trace_execution"),
        ]
