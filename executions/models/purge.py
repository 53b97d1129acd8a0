from django.db import models

from executions.models.fields import JsonTextField


class Purge(models.Model):
    """A purge that someone asked for. Its progress is what it found less what is left, whoever does the deleting."""

    requested_by = models.CharField(max_length=200)
    requested_at = models.DateTimeField()  # it covers what had expired by then
    functions = JsonTextField(null=True)  # names; null for all
    executions = models.IntegerField()
    keys = models.IntegerField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["id"], name="durable_purge_open", condition=models.Q(finished_at=None))]
