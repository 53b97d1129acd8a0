import os
from datetime import datetime, timedelta
from uuid import UUID

from django.db import models
from django.db.models import Q

from executions import conf, limits
from executions.models.fields import DigestField, EncryptedTextField, ExactTextField, HashedTextField, JsonTextField


class Status(models.TextChoices):
    RUNNING = "RUNNING"
    PAUSING = "PAUSING"
    PAUSED = "PAUSED"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    STOPPED = "STOPPED"


RETRYABLE = frozenset({Status.FAILED, Status.TIMED_OUT, Status.STOPPED})
ENDED = RETRYABLE | {Status.SUCCEEDED}


class WaitingFor(models.TextChoices):
    RETRY = "retry"
    CALLBACK = "callback"
    INVOKE = "invoke"
    TIMER = "timer"
    RECOVERY = "recovery"  # another invocation, after a crash, a lost worker or an import error
    SIGNAL = "signal"
    START = "start"  # its `start_at`
    SLOT = "slot"  # room under its function's `max_per_key`
    LIMIT = "limit"  # a step's turn under a Limit


# It may not be invoked yet, whatever else happens to it: see engine/flow/holding.py.
HELD_BACK = (WaitingFor.START.value, WaitingFor.SLOT.value)
# Nothing else records a slot, so nothing can forget to give one back. A step that outlives a stop still counts.
HOLDS_SLOT = (
    Q(concurrency_digest__isnull=False) & ~Q(waiting_for__in=HELD_BACK) & (Q(ended_at=None) | Q(token__isnull=False))
)
# One that an operator has paused is passed over. One that its function's pause holds keeps those behind it waiting.
IN_KEY_QUEUE = Q(waiting_for="slot") & (Q(status="RUNNING") | Q(paused_by_function=True))
KEY_QUEUE_ORDER = ("-priority", "queued_at", "id")

# What the overview groups: a failure, or a step or invocation between attempts, that nobody has marked as handled.
FAILING = Q(handled_at=None) & (
    Q(status__in=["FAILED", "TIMED_OUT"])
    | Q(status="RUNNING", waiting_for__in=["retry", "recovery"])
    | Q(status="STOPPED", failed_undos__gt=0)
)
# It succeeded, although map items or parallel branches failed or never finished.
INCOMPLETE = Q(status="SUCCEEDED") & (Q(failed_items__gt=0) | Q(unfinished_items__gt=0))
# It may be what takes its workers down: see engine/leases.py.
SUSPECT = Q(lost_workers__gte=limits.LOST_WORKERS_BEFORE_RUNNING_APART)


class ExecutionQuerySet(models.QuerySet["Execution"]):
    def retained(self, now: datetime) -> "ExecutionQuerySet":
        """What any interface may show: past its retention an execution is gone, whether or not it has been purged."""
        return self.filter(Q(purge_at=None) | Q(purge_at__gt=now))


class Execution(models.Model):
    """One run of a function. Its input is its first event's payload; its result or error, once ended, its last's."""

    id = models.UUIDField(primary_key=True)
    function = models.CharField(max_length=140)
    version = models.CharField(max_length=16)
    name = models.CharField(max_length=64)
    durable = models.BooleanField(default=True)
    status = models.CharField(max_length=9, choices=Status, default=Status.RUNNING.value)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField()
    retries = models.IntegerField(default=0)
    moved_from = models.CharField(max_length=16, default="")  # its version before a retry on another, until it replays

    # The function's configuration when this execution started.
    timeout = models.IntegerField()
    execution_timeout = models.IntegerField()
    retention_days = models.IntegerField()

    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="children"
    )
    depth = models.IntegerField(default=0, db_default=0)  # how many invokes lie between it and the first caller
    has_children = models.BooleanField(default=False)
    awaited = models.BooleanField(default=False)  # an invoke operation waits for its outcome
    keyed = models.BooleanField(default=False)  # it holds an idempotency key

    priority = models.IntegerField(default=0, db_default=0)  # higher goes first
    start_at = models.DateTimeField(null=True)  # if its start was delayed
    concurrency_key = EncryptedTextField(default="", db_default="")  # from the input, so it counts as a payload
    concurrency_digest = DigestField(max_length=32, null=True)  # of the function's name and the concurrency key
    queued_at = models.DateTimeField(null=True)  # when it last asked for a slot
    admitted_at = models.DateTimeField(null=True)  # and when it got that one

    # A chain of executions that `continue_as_new` made: see engine/signaling/chains.py.
    chain_id = models.UUIDField(null=True)  # the id of its first execution
    chain_position = models.IntegerField(default=1, db_default=1)
    continued_from = models.UUIDField(null=True)
    continued_as = models.UUIDField(null=True)

    progress = EncryptedTextField(null=True)  # JSON text, from set_progress
    progress_revision = models.IntegerField(default=0, db_default=0)  # when that was written
    trace_context = models.TextField(null=True)  # if it is traced: see tracing/ids.py

    # Undoing: see engine/undoing/undo.py.
    has_undos = models.BooleanField(default=False, db_default=False)  # a step that has an undo has begun
    ending_as = models.CharField(max_length=9, default="", db_default="")  # its status once cancelled or undone
    failed_undos = models.IntegerField(default=0, db_default=0)  # at its end: those that failed or never ran

    # Every change is conditional on `revision` and raises it.
    revision = models.IntegerField(default=0)
    last_event = models.IntegerField(default=0)
    operation_count = models.IntegerField(default=0)
    log_lines = models.IntegerField(default=0, db_default=0)
    due_at = models.DateTimeField(null=True)  # when the scheduler must look; early is harmless
    ready_at = models.DateTimeField(null=True)  # from when it needs an invocation
    scheduler_failures = models.IntegerField(default=0)
    scheduler_error = EncryptedTextField(default="")

    # The invocation in progress, if `token` is set.
    token = models.CharField(max_length=32, null=True)
    worker = models.CharField(max_length=100, default="")
    invoked_at = models.DateTimeField(null=True)
    invocations = models.IntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    lease_lapsed = models.BooleanField(default=False)
    claim_revision = models.IntegerField(default=0)
    replayed_revision = models.IntegerField(default=0)  # the claim_revision of the last one that suspended
    checkpoints = models.IntegerField(default=0)
    stored_first_event: list[str | None] | None = None  # not a column: a claim may bring it, see engine/store.py
    outlived = models.BooleanField(default=False)  # the execution ended under it: it may only report running steps
    kill = models.BooleanField(default=False)
    worker_draining = models.BooleanField(default=False, db_default=False)  # its worker has been asked to stop

    # Invocations that were cut short since the last progress.
    crashes = models.IntegerField(default=0)
    interruptions = models.IntegerField(default=0, db_default=0)  # by a lost worker, an import error or an outage
    lost_workers = models.IntegerField(default=0, db_default=0)  # those in which its worker died unasked

    paused_at = models.DateTimeField(null=True)
    pause_reason = EncryptedTextField(default="")
    deadline_paused = models.BooleanField(default=False)
    paused_by_function = models.BooleanField(default=False)

    # Where it is, or where it failed, so that lists need no join.
    waiting_for = models.CharField(max_length=8, choices=WaitingFor, default="")
    waiting_since = models.DateTimeField(null=True)
    outlasts_deadline = models.BooleanField(default=False, db_default=False)  # all that it waits for ends too late
    current_place = models.CharField(max_length=12, default="", db_default="")  # see engine/places.py
    current_id = models.CharField(max_length=64, default="")
    current_name = ExactTextField(default="")
    error_type = ExactTextField(default="")
    error_message = EncryptedTextField(default="")
    handled_at = models.DateTimeField(null=True)
    handled_failures = JsonTextField(null=True)  # what was failing then: see engine/current_operation.py

    # Map items and parallel branches, in the maps and parallels that have ended.
    failed_items = models.IntegerField(default=0, db_default=0)
    unfinished_items = models.IntegerField(default=0, db_default=0)  # abandoned, or never begun

    # False from an end until the scheduler has counted it in the statistics, or sent its webhook.
    tallied = models.BooleanField(default=True)
    announced = models.BooleanField(default=True)

    expires_at = models.DateTimeField(null=True)  # its end plus its retention
    on_hold = models.BooleanField(default=False)
    purge_at = models.DateTimeField(null=True)  # `expires_at`, put off by a hold or by its parent

    objects = ExecutionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name", "function"], name="durable_execution_name"),
            models.UniqueConstraint(
                fields=["worker"], name="durable_execution_suspect", condition=SUSPECT & Q(token__isnull=False)
            ),
        ]
        # No index may hold a column that an ordinary checkpoint changes. Columns after `id` let a second filter, or a
        # count, be answered without reading the rows. Migration 0002 adds PostgreSQL's indexes for text search.
        indexes = [
            models.Index(fields=["function", "id"], name="durable_execution_function"),
            models.Index(fields=["status", "id", "function", "version"], name="durable_execution_status"),
            models.Index(fields=["function", "version", "id"], name="durable_execution_version"),
            models.Index(
                fields=["id", "waiting_for", "function"],
                name="durable_execution_waiting",
                condition=Q(status="RUNNING", waiting_for__in=WaitingFor.values),
            ),
            models.Index(
                fields=["id", "function", "current_name", "error_type", "status", "purge_at"],
                name="durable_execution_failing",
                condition=FAILING,
            ),
            models.Index(fields=["id"], name="durable_execution_handled", condition=Q(handled_at__isnull=False)),
            models.Index(fields=["id", "function"], name="durable_execution_incomplete", condition=INCOMPLETE),
            models.Index(
                fields=["id", "function"], name="durable_execution_outlasting", condition=Q(outlasts_deadline=True)
            ),
            models.Index(
                fields=["function", "version", "current_place"],
                name="durable_execution_waits_at",
                condition=Q(waiting_for__in=WaitingFor.values),
            ),
            models.Index(
                fields=["function", "ended_at", "version", "current_place", "purge_at"],
                name="durable_execution_failed_at",
                condition=Q(status__in=["FAILED", "TIMED_OUT"]),
            ),
            models.Index(fields=["id"], name="durable_execution_on_hold", condition=Q(on_hold=True)),
            models.Index(
                fields=["function", "id"], name="durable_execution_held", condition=Q(paused_by_function=True)
            ),
            models.Index(fields=["due_at"], name="durable_execution_due", condition=Q(due_at__isnull=False)),
            models.Index(
                fields=["function", "version", "-priority", "ready_at"],
                name="durable_execution_ready",
                condition=Q(ready_at__isnull=False, status="RUNNING", token__isnull=True),
            ),
            models.Index(
                fields=["concurrency_digest", "function"], name="durable_execution_slot", condition=HOLDS_SLOT
            ),
            models.Index(
                fields=["concurrency_digest", *KEY_QUEUE_ORDER, "function"],
                name="durable_execution_key_queue",
                condition=IN_KEY_QUEUE,
            ),
            models.Index(
                fields=["concurrency_digest"],
                name="durable_execution_queued_child",
                condition=Q(waiting_for="slot", awaited=True),
            ),
            models.Index(fields=["function"], name="durable_execution_invoked", condition=Q(token__isnull=False)),
            models.Index(fields=["parent"], name="durable_execution_parent", condition=Q(parent__isnull=False)),
            models.Index(
                fields=["chain_id", "chain_position"],
                name="durable_execution_chain",
                condition=Q(chain_id__isnull=False),
            ),
            models.Index(fields=["id"], name="durable_execution_untallied", condition=Q(tallied=False)),
            models.Index(fields=["id"], name="durable_execution_unannounced", condition=Q(announced=False)),
            models.Index(fields=["purge_at"], name="durable_execution_purge", condition=Q(purge_at__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.function}/{self.name}"

    @staticmethod
    def first_id_at(moment: datetime) -> UUID:
        """Ids are version 7 UUIDs and sort by start time, so a time range is a range of ids."""
        milliseconds, microseconds = divmod(max(0, round(moment.timestamp() * 1e6)), 1000)
        return UUID(int=milliseconds << 80 | 7 << 76 | microseconds * 4 << 64 | 2 << 62)

    @classmethod
    def new_id(cls, moment: datetime) -> UUID:
        return UUID(int=cls.first_id_at(moment).int | int.from_bytes(os.urandom(8)) >> 2)

    @property
    def function_arn(self) -> str:
        return conf.function_arn(self.function, self.version)

    @property
    def arn(self) -> str:
        return f"{self.function_arn}/durable-execution/{self.name}/{self.id}"

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def undoing(self) -> bool:
        """It has been cancelled, has failed or has timed out, and will end when its children and undos are done."""
        return bool(self.ending_as) and not self.ended

    @property
    def held_back(self) -> bool:
        return self.waiting_for in HELD_BACK

    @property
    def queued_for_slot(self) -> bool:
        return self.waiting_for == WaitingFor.SLOT

    @property
    def holds_slot(self) -> bool:
        """HOLDS_SLOT, for a row in memory."""
        return bool(self.concurrency_digest) and not self.held_back and (not self.ended or self.token is not None)

    def is_due(self, now: datetime) -> bool:
        return self.due_at is not None and self.due_at <= now

    @property
    def must_suspend(self) -> bool:
        """The invocation in progress may begin nothing more: the execution is pausing, or ended while it ran."""
        return self.outlived or self.status != Status.RUNNING

    @property
    def has_dependents(self) -> bool:
        """Its end matters to a caller, to its children's retention or to its idempotency key."""
        return self.awaited or self.has_children or self.keyed

    @property
    def request_id(self) -> str:
        """Names the invocation in progress, without giving away its token."""
        return str(UUID(int=self.id.int ^ self.invocations << 32))

    @property
    def duration(self) -> timedelta | None:
        return self.ended_at - self.started_at if self.ended_at else None


def part_of_execution(related_name: str) -> "models.ForeignKey[Execution, Execution]":
    """No constraint: these rows are written in the statement that updates the execution, and deleted under its lock."""
    return models.ForeignKey(Execution, models.CASCADE, db_constraint=False, db_index=False, related_name=related_name)


class SearchField(models.Model):
    """One value of a field that the function declares in `search`, taken from the input or the parent."""

    pk = models.CompositePrimaryKey("execution_id", "field", "value")
    execution = part_of_execution("search_fields")
    field = models.CharField(max_length=200)
    value = HashedTextField()
    encrypted_value = EncryptedTextField(null=True)
    folded_digest = DigestField(max_length=32, null=True)  # see formats/search_values.py

    class Meta:
        indexes = [
            models.Index(fields=["field", "value", "execution"], name="durable_search_value"),
            models.Index(
                fields=["folded_digest", "value"],
                name="durable_search_folded",
                condition=Q(folded_digest__isnull=False),
            ),
        ]
