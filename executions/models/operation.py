from typing import Any

from django.db import models
from django.db.models import Q

from executions.formats import values
from executions.models.execution import Execution, part_of_execution
from executions.models.fields import EncryptedJsonField, ExactTextField, JsonTextField
from executions.models.payload_fields import PayloadField


class OperationType(models.TextChoices):
    EXECUTION = "EXECUTION"
    CONTEXT = "CONTEXT"
    STEP = "STEP"
    WAIT = "WAIT"
    CALLBACK = "CALLBACK"
    CHAINED_INVOKE = "CHAINED_INVOKE"


class OperationStatus(models.TextChoices):
    STARTED = "STARTED"
    PENDING = "PENDING"
    READY = "READY"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMED_OUT = "TIMED_OUT"
    STOPPED = "STOPPED"


UNFINISHED = frozenset({"STARTED", "PENDING", "READY"})
WAIT_FOR_SIGNAL = "WaitForSignal"  # the sub-type of a callback operation that a signal answers
_READABLE_OPTIONS = ("source", "label", "digest", "call_sites", "code", "size", "index", "seconds", "delay", "function")


class Operation(models.Model):
    """The present state of one step, wait, callback, invoke or context. Its past is in the events."""

    pk = models.CompositePrimaryKey("execution_id", "id")
    execution = part_of_execution("operations")
    id = models.CharField(max_length=64)
    parent_id = models.CharField(max_length=64, default="")
    name = ExactTextField(default="")
    type = models.CharField(max_length=14, choices=OperationType)
    sub_type = models.CharField(max_length=32, default="")
    status = models.CharField(max_length=9, choices=OperationStatus)
    sequence = models.IntegerField()  # order of first checkpoint
    path = models.TextField()  # place in program order: see engine/paths.py
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)  # a wait's end, a step's next attempt or a callback's timeout
    attempt = models.IntegerField(default=0)  # attempts that have ended
    result = PayloadField(null=True)
    result_event = models.IntegerField(null=True)  # the event that holds the result: see engine/payload_sharing.py
    error = EncryptedJsonField(null=True)  # Lambda's ErrorObject
    # By type: seconds; timeout, heartbeat, since, awaited_after; function, outcome; delay, by_hand.
    # From a handler in a sandbox: source (shop/orders.py:12), label (what it calls, if it has no name), size (of a map
    # or parallel) and index (of an item or branch, or of the FLAT one that it is directly in). For replay:
    # digest, call_sites and code, which handlers/identity explains. A signal wait: signals, only_looks and took.
    # A step with a limit: limit, limit_key (from a payload), queued (since when) and waited (seconds in all).
    options = EncryptedJsonField(null=True, readable=_READABLE_OPTIONS)
    at_most_once = models.BooleanField(default=False)
    replay_children = models.BooleanField(default=False)
    callback_id = models.CharField(max_length=64, default="")
    child = models.ForeignKey(
        Execution, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="callers"
    )

    revision = models.IntegerField(default=0)  # the execution's, when this row was last written
    woke = models.BooleanField(default=False)  # the service, not the handler, gave it this status
    abandoned = models.BooleanField(default=False)  # an ancestor ended without waiting for it
    discarded = models.BooleanField(default=False)  # a retry reset it: to replay it does not exist
    generation = models.IntegerField(default=0)  # times it was discarded after it had succeeded
    unrecorded = JsonTextField(null=True)  # event types that came too late for the history; a retry adds them

    class Meta:
        indexes = [
            models.Index(fields=["execution", "parent_id", "sequence"], name="durable_operation_tree"),
            models.Index(fields=["child"], name="durable_operation_child", condition=Q(child__isnull=False)),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        if self.is_signal_wait and not self.name:
            return " or ".join(self.option("signals"))
        return self.name or self.option("function") or self.option("label") or f"unnamed {self.sub_type or self.type}"

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def open(self) -> bool:
        return self.status in UNFINISHED and not self.abandoned and not self.discarded

    @property
    def is_batch(self) -> bool:
        return self.type == "CONTEXT" and self.sub_type in ("Map", "Parallel")

    @property
    def is_wait_for_callback(self) -> bool:
        return self.type == "CONTEXT" and self.sub_type == "WaitForCallback"

    @property
    def is_queued(self) -> bool:
        """A step that waits for its turn under a limit."""
        return self.status == "READY" and self.option("queued") is not None

    @property
    def is_signal_wait(self) -> bool:
        """By its options, since a handler written for Lambda may give a callback any sub-type."""
        return self.type == "CALLBACK" and self.option("signals") is not None

    @property
    def result_value(self) -> Any:
        """The result as the handler saw it."""
        return values.of_operation(self.type, self.result) if self.finished or self.type == "STEP" else None

    def option(self, name: str) -> Any:
        return self.options.get(name) if self.options else None

    def set_options(self, **changed: Any) -> None:
        """Replaces the dictionary, which copies of this row share."""
        self.options = {name: value for name, value in ((self.options or {}) | changed).items() if value is not None}
