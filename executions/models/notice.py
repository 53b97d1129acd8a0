from django.db import models
from django.db.models import Q

from executions.models.callback import Callback
from executions.models.execution import Execution, part_of_execution
from executions.models.fields import DigestField, EncryptedTextField, JsonTextField


class Kind(models.TextChoices):
    """What an alert is about. It is a webhook's `type`."""

    FAILED = "execution.failed"
    TIMED_OUT = "execution.timed_out"
    UNDO_FAILED = "undo.failed"
    CALLBACK_WAITING = "callback.waiting"
    REMINDER = "approval.reminder"
    OVERDUE = "work.overdue"
    NO_WORKER = "worker.missing"
    SCHEDULE_MISSED = "schedule.missed"
    TEST = "test"


class NoticeStatus(models.TextChoices):
    QUEUED = "QUEUED"
    SENDING = "SENDING"
    DELIVERED = "DELIVERED"
    FAILED = "FAILED"  # and will not be tried again
    WITHDRAWN = "WITHDRAWN"  # it was no longer true, or no longer for this recipient, when its turn came


class Notice(models.Model):
    """A message for one webhook or one e-mail address. It stays, emptied, as the record of its delivery."""

    id = models.UUIDField(primary_key=True)
    destination = models.CharField(max_length=64)
    recipient = models.CharField(max_length=254, default="")  # empty for a webhook
    kind = models.CharField(max_length=24)
    function = models.CharField(max_length=140, default="")
    # It holds data of this execution only, and is deleted with it.
    execution = models.ForeignKey(
        Execution, models.CASCADE, null=True, db_constraint=False, db_index=False, related_name="notices"
    )
    callback_id = models.CharField(max_length=64, default="")  # it is sent only while this callback waits
    created_at = models.DateTimeField()
    body = EncryptedTextField()  # JSON: see notifications/messages.py

    status = models.CharField(max_length=9, choices=NoticeStatus, default=NoticeStatus.QUEUED.value)
    next_attempt_at = models.DateTimeField(null=True)  # null once there will be no more
    attempts = models.IntegerField(default=0)
    attempted_at = models.DateTimeField(null=True)  # the same for notices that went in one e-mail
    last_error = EncryptedTextField(default="")

    # One about a failure keeps the rest of its burst quiet.
    failure_group = DigestField(max_length=64, default="")
    quiet_until = models.DateTimeField(null=True)
    unreported = models.IntegerField(default=0)  # failures of the group that it has kept quiet

    class Meta:
        indexes = [
            models.Index(fields=["execution"], name="durable_notice_execution"),
            models.Index(
                fields=["destination", "next_attempt_at"],
                name="durable_notice_due",
                condition=Q(next_attempt_at__isnull=False),
            ),
            models.Index(fields=["destination", "created_at", "id"], name="durable_notice_recent"),
            models.Index(
                fields=["recipient", "kind", "attempted_at"],
                name="durable_notice_sent",
                condition=Q(attempted_at__isnull=False),
            ),
            models.Index(fields=["failure_group"], name="durable_notice_burst", condition=Q(quiet_until__isnull=False)),
        ]


class Incident(models.Model):
    """Trouble that lasts, such as having no worker. The row exists until it is over, so it is announced once."""

    id = models.BigAutoField(primary_key=True)
    kind = models.CharField(max_length=24)
    subject = models.CharField(max_length=160)  # a function, a function's version or a schedule's id; empty for all
    function = models.CharField(max_length=140)
    since = models.DateTimeField()
    seen_at = models.DateTimeField()
    announce_at = models.DateTimeField(null=True)  # null once it has been announced
    details = JsonTextField(default=dict)  # counts and names, never users' data

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="durable_incident_once")]


class Reminder(models.Model):
    """Of an approval whose handler gave `remind_after`."""

    callback = models.OneToOneField(
        Callback, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+"
    )
    execution = part_of_execution("reminders")
    due_at = models.DateTimeField(null=True)  # null once that time has come
    sent_at = models.DateTimeField(null=True)  # stays null if the approval no longer waited

    class Meta:
        indexes = [
            models.Index(fields=["execution"], name="durable_reminder_execution"),
            models.Index(fields=["due_at"], name="durable_reminder_due", condition=Q(due_at__isnull=False)),
        ]
