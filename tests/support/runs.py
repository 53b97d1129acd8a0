import json

from executions.auth.principal import Principal
from executions.engine import store
from executions.formats import payloads
from executions.models import Callback, Event, Execution, LogLine, Operation
from executions.services import actions
from tests.support.waiting import eventually

ADMIN = Principal("test-admin", "admin")


class Run:
    """An execution, read afresh at each access."""

    def __init__(self, execution_id):
        self.id = execution_id

    @classmethod
    def start(cls, function, input=payloads.ABSENT, **options):
        return cls(actions.start(ADMIN, function, payloads.serialize(input), **options).execution.id)

    @property
    def row(self):
        return Execution.objects.get(id=self.id)

    @property
    def status(self):
        return self.row.status

    @property
    def result(self):
        assert self.status == "SUCCEEDED", (self.status, self.error)
        return json.loads(store.outcome(self.row).payload)

    @property
    def error(self):
        return store.outcome(self.row).error

    @property
    def events(self):
        return list(Event.objects.filter(execution_id=self.id).order_by("number"))

    @property
    def history(self):
        return [event.type for event in self.events]

    @property
    def operations(self):
        return list(Operation.objects.filter(execution_id=self.id, discarded=False).order_by("sequence"))

    def operation(self, name):
        return next((operation for operation in self.operations if operation.name == name), None)

    def result_of(self, name):
        return self.operation(name).result_value

    @property
    def logs(self):
        return list(LogLine.objects.filter(execution_id=self.id).order_by("id").values_list("message", flat=True))

    @property
    def callbacks(self):
        """The ids of the waiting ones."""
        waiting = Callback.objects.filter(execution_id=self.id, status="WAITING").order_by("created_at")
        return list(waiting.values_list("id", flat=True))

    @property
    def children(self):
        return [Run(child.id) for child in Execution.objects.filter(parent_id=self.id).order_by("id")]

    def ended(self, seconds=60):
        """Waits for real processes to end it."""
        eventually(lambda: self.row.ended, seconds, f"execution {self.id} to end")
        return self


def this_execution(context):
    """The id of the execution that a handler's context belongs to."""
    return context.execution_context.durable_execution_arn.rpartition("/")[2]
