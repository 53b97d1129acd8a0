from datetime import datetime, timedelta

from django.db import models

from executions.models.fields import EncryptedJsonField, JsonTextField

HEARTBEAT_SECONDS = 2
SILENCE = timedelta(seconds=10)


class Installation(models.Model):
    """The one row that says the database is set up, and with which secret key."""

    id = models.IntegerField(primary_key=True, default=1)
    key_fingerprint = models.CharField(max_length=64)
    demo_started = models.BooleanField(default=False)

    @classmethod
    def lock(cls) -> None:
        """Until this transaction ends, keep out everyone else who takes this lock."""
        list(cls.objects.select_for_update().values_list("id"))


class ProcessQuerySet(models.QuerySet["Process"]):
    def live(self, now: datetime) -> "ProcessQuerySet":
        return self.filter(seen_at__gt=now - SILENCE)


class Process(models.Model):
    """A worker or scheduler, as of its last heartbeat."""

    class Role(models.TextChoices):
        WORKER = "worker"
        SCHEDULER = "scheduler"

    class Limit(models.TextChoices):
        CPU = "cpu"
        MEMORY = "memory"
        CEILING = "ceiling"  # --concurrency, or the most processes and open files that it may have

    id = models.CharField(primary_key=True, max_length=100)
    role = models.CharField(max_length=9, choices=Role)
    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    functions = JsonTextField(default=list)  # "name:version"
    schedules = EncryptedJsonField(null=True)  # what its code declares, by "name:version": see schedules/deployed.py
    encryption_keys = models.TextField(default="", db_default="")  # their ids, comma-separated; the first encrypts
    concurrency = models.IntegerField(default=0)  # --concurrency, or else an estimate of what its memory allows
    busy = models.IntegerField(default=0)
    sandboxes = models.IntegerField(default=0, db_default=0)
    limited_by = models.CharField(max_length=7, choices=Limit, default="", db_default="")  # empty while it has room
    # False for a worker that gets no messages from the broker. It still finds work, by polling the database.
    consuming = models.BooleanField(default=True)

    objects = ProcessQuerySet.as_manager()
