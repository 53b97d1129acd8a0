from django.db import models
from django.db.models import Q

from executions.models.execution import Execution, part_of_execution
from executions.models.fields import EncryptedTextField, ExactTextField, HashedTextField
from executions.models.payload_fields import SignalDataField

IN_MAILBOX = Q(taken_at=None)


class Signal(models.Model):
    """A message to an execution. It is in its mailbox until a wait takes it: see engine/signaling/mailbox.py."""

    pk = models.CompositePrimaryKey("execution_id", "number")
    execution = part_of_execution("signals")
    number = models.IntegerField()  # order of arrival
    name = ExactTextField()
    data = SignalDataField(null=True)  # JSON text, as it came
    data_event = models.IntegerField(null=True)  # the event that holds the data, once a wait has taken it
    size = models.IntegerField(default=0)  # of the data, in bytes
    sent_at = models.DateTimeField()
    sent_by = models.CharField(max_length=200, default="")

    # The sender's id for it, which no other signal in the same chain of executions has.
    signal_id = HashedTextField(null=True)
    encrypted_signal_id = EncryptedTextField(null=True)
    chain_id = models.UUIDField()

    taken_at = models.DateTimeField(null=True)
    taken_by = models.CharField(max_length=64, default="")  # the wait's operation id; empty if `cancel_on` took it

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["signal_id", "chain_id"], name="durable_signal_once", condition=Q(signal_id__isnull=False)
            )
        ]
        indexes = [models.Index(fields=["execution", "number"], name="durable_signal_mailbox", condition=IN_MAILBOX)]

    def __str__(self) -> str:
        return self.name

    def state_in(self, execution: Execution) -> str:
        return "taken" if self.taken_at else "never_taken" if execution.ended else "waiting"
