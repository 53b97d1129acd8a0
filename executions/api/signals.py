"""Sending signals, and listing those that an execution has been sent."""

from datetime import datetime
from typing import Any, Literal

from ninja import Field, Query, Router, Schema

from executions.api import base, schemas
from executions.api.executions import DECIMALS
from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine import functions
from executions.engine.starting import inputs
from executions.formats import values
from executions.formats.exact_json import Json
from executions.models.signal import Signal as SignalRow
from executions.presenters import records
from executions.services import signals

router = Router(tags=["Signals"])


class Send(base.Reasoned):
    signal: str = Field(description="The name that `wait_for_signal` or `cancel_on` gives.")
    data: Json | None = Field(None, description="Any JSON value.")
    id: str | int | None = Field(None, description="A second signal with this id succeeds, and adds nothing.")


class SendToFunction(Send):
    where: str | None = Field(None, description="Every live execution with this search value: `customer.id=42`.")
    name: str | None = Field(None, description="The execution with this name.")
    start: Json | None = Field(None, description="With `name`: the input with which to start it, if there is none.")
    decimals: list[list[str | None]] = Field([], description=DECIMALS)


class Reached(schemas.ExecutionSummary):
    repeated: bool = Field(description="It already had a signal with this id.")
    started: bool = Field(description="This request started it.")


class Sent(Schema):
    executions: list[Reached]


class Signal(Schema):
    number: int
    signal: str
    id: str | None
    data: Json
    state: Literal["waiting", "taken", "never_taken"]
    sent_at: datetime
    sent_by: str
    taken_at: datetime | None
    operation: str | None = Field(description="The wait that took it. Null for one that cancelled the execution.")


def _sent(who: Principal, deliveries: list[signals.Delivery]) -> records.Record:
    return {
        "executions": [
            records.summary(each.execution, who.sees_data) | {"repeated": each.repeated, "started": each.started}
            for each in deliveries
        ]
    }


@router.post("/executions/{id}/signals", auth=base.OPERATE, response=Sent)
def signal_execution(request: base.Request, id: str, body: Send) -> Any:
    """It follows `continue_as_new`. 409 if the execution has ended or its mailbox is full."""
    data = body.data.text if body.data else None
    return _sent(request.auth, [signals.send(request.auth, id, body.signal, data, id=body.id, reason=body.why)])


@router.post("/functions/{name}/signals", auth=base.OPERATE, response=Sent)
def signal_function(request: base.Request, name: str, body: SendToFunction) -> Any:
    """Give `where` or `name`. 404 if no such execution is live, and 409 if `start` names one that has ended."""
    request.auth.require(Permission.OPERATE, functions.split(name)[0])
    inputs.check_decimals(name, body.decimals)
    reached = signals.send_to_function(
        request.auth,
        name,
        body.signal,
        body.data.text if body.data else None,
        where=body.where,
        name=body.name,
        start=body.start.text if body.start and body.start.text != "null" else None,
        id=body.id,
        reason=body.why,
    )
    return _sent(request.auth, reached)


@router.get("/executions/{id}/signals", auth=base.VIEW, response=base.Page[Signal])
def list_signals(request: base.Request, id: str, paging: Query[base.Paging]) -> Any:
    """Oldest first."""
    execution, sees_data = lookup.execution(request.auth, id), request.auth.sees_data

    def record(row: SignalRow) -> records.Record:
        return vars(row) | {
            "signal": row.name,
            "id": row.signal_id if sees_data else None,
            "data": Json.of(values.of_text(row.data)) if sees_data else None,
            "state": row.state_in(execution),
            "operation": row.taken_by or None,
        }

    return paging.of(execution.signals.all(), "number", record, large=("data",))
