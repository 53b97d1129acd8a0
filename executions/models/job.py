from django.db import models
from django.db.models import Q

from executions.models.fields import EncryptedJsonField, EncryptedTextField, JsonTextField


class JobStatus(models.TextChoices):
    DRAFT = "DRAFT"  # counted, and waiting to be confirmed
    RUNNING = "RUNNING"
    TRIED = "TRIED"  # its trial is over, and it waits for a go-ahead
    HALTED = "HALTED"  # it stopped itself, for `halt_reason`, and waits for a go-ahead
    COMPLETED = "COMPLETED"
    CANCELLED = "CANCELLED"


class Outcome(models.TextChoices):
    PENDING = "PENDING"
    RUNNING = "RUNNING"  # retried, and could fail again at any moment
    WAITING = "WAITING"  # retried, and now asleep, paused or waiting for a callback
    SUCCEEDED = "SUCCEEDED"  # the action was done; for a retry, the execution went on to succeed
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"  # by its turn the action no longer applied
    SET_ASIDE = "SET_ASIDE"  # it needs a person's decision
    CANCELLED = "CANCELLED"


class Job(models.Model):
    """One action on a fixed selection of executions. It outlives them, so it holds none of their names or data."""

    id = models.UUIDField(primary_key=True)
    action = models.CharField(max_length=16)
    options = EncryptedJsonField(default=dict)
    reason = EncryptedTextField(default="")
    function = models.CharField(max_length=140, default="")  # empty if the selection spans several
    releases_function = models.BooleanField(default=False)  # it lets go what a function's pause held
    dry_run = models.BooleanField(default=False)
    parameters = EncryptedJsonField(null=True)  # whatever the interface that made it wants back

    created_by = models.CharField(max_length=200)
    acts_as = models.CharField(max_length=200)  # whoever last gave the go-ahead
    acts_as_key = models.CharField(max_length=32, null=True)  # their access key id, if that was an API key
    reach = JsonTextField(null=True)  # the functions that they were limited to
    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    status = models.CharField(max_length=9, choices=JobStatus, default=JobStatus.DRAFT.value)
    halt_reason = EncryptedTextField(default="")

    total = models.IntegerField(default=0)
    left_out = models.IntegerField(default=0)  # selected, but in a status that the action does not apply to
    counts = JsonTextField(default=dict)  # items by outcome

    rate = models.FloatField(null=True)  # items a second
    trial = models.IntegerField(null=True)  # items still to try before it waits for a go-ahead
    at_once = models.IntegerField(null=True)  # retries that may be RUNNING together
    halt_after = models.IntegerField(null=True)  # failures among twice as many latest outcomes
    latest = JsonTextField(default=list)  # whether each of the latest outcomes was a failure
    taking_queued = models.BooleanField(default=False, db_default=False)  # in its first pass: see bulk/items.py
    last_item = models.UUIDField(null=True)  # this pass has dealt with the items up to this one
    next_item_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)  # when a scheduler must look

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], name="durable_job_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["function", "id"], name="durable_job_function"),
        ]

    def count(self, *outcomes: str) -> int:
        return sum(self.counts.get(outcome, 0) for outcome in outcomes)

    @property
    def processed(self) -> int:
        """Items that have had their turn."""
        return sum(self.counts.values()) - self.count(Outcome.PENDING, Outcome.CANCELLED)

    @property
    def state(self) -> str:
        """Changes when the job halts, is continued or ends, but not as it works."""
        return f"{self.status} {self.processed}" if self.needs_go_ahead else self.status

    @property
    def is_retry(self) -> bool:
        """Its items are followed until they end again."""
        return self.action in ("retry", "retry_undos")

    @property
    def ended(self) -> bool:
        return self.ended_at is not None

    @property
    def needs_go_ahead(self) -> bool:
        return self.status in (JobStatus.TRIED, JobStatus.HALTED)

    @property
    def cancellable(self) -> bool:
        return not self.ended and not self.releases_function


class JobItem(models.Model):
    pk = models.CompositePrimaryKey("job_id", "execution_id")
    job = models.ForeignKey(Job, models.CASCADE, db_index=False, related_name="items")
    execution_id = models.UUIDField()
    retries = models.IntegerField()  # the execution's, when it was selected
    outcome = models.CharField(max_length=9, choices=Outcome)
    detail = EncryptedTextField(default="")
    errors = models.IntegerField(db_default=0)  # turns that ended in an unexpected error

    class Meta:
        indexes = [
            models.Index(fields=["job", "outcome", "execution_id"], name="durable_job_item_outcome"),
            models.Index(fields=["execution_id"], name="durable_job_item_execution"),
        ]
