"""Limits on steps: see engine/step_limits. Times in the queues are seconds since the epoch, by the database's clock."""

from django.db import models
from django.db.models import Q

from executions import limits
from executions.formats.bounds import Bounds
from executions.models.fields import DigestField, JsonTextField


class StepLimit(models.Model):
    name = models.CharField(primary_key=True, max_length=limits.LIMIT_NAME_CHARS)
    rate_in_code = models.IntegerField(null=True)
    per_in_code = models.FloatField()
    concurrency_in_code = models.IntegerField(null=True)
    published = JsonTextField(null=True)  # the latest bounds that workers have started with
    functions = JsonTextField(null=True)  # the names of those whose steps have used it
    # An admin's, which come before the code's.
    rate = models.IntegerField(null=True)
    per = models.FloatField(null=True)
    concurrency = models.IntegerField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def in_code(self) -> Bounds:
        return Bounds(self.rate_in_code, self.per_in_code, self.concurrency_in_code)

    @property
    def overrides(self) -> dict[str, float]:
        return {option: value for option in Bounds._fields if (value := getattr(self, option)) is not None}

    @property
    def in_force(self) -> Bounds:
        return self.in_code._replace(**self.overrides)  # type: ignore[arg-type]


class LimitQueue(models.Model):
    """A limit, or one key's share of it, while it is in use. Its row is the lock under which turns are given out."""

    id = DigestField(primary_key=True, max_length=32)  # a digest of the limit's name and the key
    name = models.CharField(max_length=limits.LIMIT_NAME_CHARS)
    has_waiters = models.BooleanField(default=False)
    due_at = models.FloatField()  # when the scheduler must look; early is harmless

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], name="durable_limit_queue_due"),
            models.Index(fields=["name"], name="durable_limit_queue_name"),
        ]


class Turn(models.Model):
    """One attempt of a limited step, from when it asks until the rate's window has passed it.

    It is no part of its execution, since deleting that must not make room in the window. So it holds no payload: the
    text of a limit's key is in the step's own row.
    """

    class State(models.TextChoices):
        WAITING = "WAITING"
        CALLED = "CALLED"  # room is kept for it until its handler comes
        RUNNING = "RUNNING"
        DONE = "DONE"

    id = models.BigAutoField(primary_key=True)
    queue = DigestField(max_length=32)
    state = models.CharField(max_length=7, choices=State)
    execution_id = models.UUIDField(null=True)  # None once it is done
    operation_id = models.CharField(max_length=64)
    token = models.CharField(max_length=32)  # of the invocation that last asked for it, or runs it
    retries = models.IntegerField()  # the execution's, when it last asked
    priority = models.IntegerField()
    arrived_at = models.FloatField()
    not_before = models.FloatField(null=True)  # from when it is called
    counted_at = models.FloatField(null=True)  # when the rate counts it as begun; until then it is in every window

    class Meta:
        indexes = [
            models.Index(fields=["queue", "state", "-priority", "arrived_at", "id"], name="durable_turn_order"),
            models.Index(
                fields=["queue", "counted_at"], name="durable_turn_window", condition=Q(counted_at__isnull=False)
            ),
            models.Index(
                fields=["execution_id", "operation_id"],
                name="durable_turn_step",
                condition=Q(execution_id__isnull=False),
            ),
        ]
