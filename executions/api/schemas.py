"""The shapes of executions and their parts, as `presenters.records` gives them, and of the filters that select them."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Schema

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.formats.exact_json import Json
from executions.models import OperationStatus, OperationType, Status, WaitingFor
from executions.models.execution import ExecutionQuerySet
from executions.queries import search


class Error(Schema):
    type: str | None
    message: str | None
    data: str | None
    stack_trace: list[str] | None


class ExecutionSummary(Schema):
    id: UUID
    arn: str
    name: str
    function: str
    version: str
    status: Status
    started_at: datetime
    ended_at: datetime | None
    deadline: datetime | None = Field(
        description="Null while it is paused with the execution, or the execution queues for its concurrency key."
    )
    priority: int
    start_at: datetime | None
    concurrency_key: str | None
    parent: UUID | None
    retries: int = Field(description="How often an operator has retried it.")
    waiting_for: WaitingFor | None
    waiting_since: datetime | None
    step: str | None = Field(description="The operation where it waits or failed.")
    error_type: str | None
    handled: bool
    undoing: bool = Field(description="It is being cancelled or undone, and ends when that is done.")
    failed_undos: int = Field(description="Undos that failed or never ran. Retry them with `only_undos`.")
    on_hold: bool
    failed_items: int = Field(description="Map items and parallel branches that failed, even if it succeeded.")
    unfinished_items: int = Field(description="Those that their map or parallel ended without, begun or not.")
    will_time_out: bool = Field(description="Everything that it waits for ends after its deadline.")
    purge_at: datetime | None
    progress: Json = Field(description="The latest value of `set_progress`; null until it is set.")
    continued_from: UUID | None = Field(description="The execution whose `continue_as_new` started it.")
    continued_as: UUID | None = Field(description="The execution that its `continue_as_new` started.")
    trace_id: str | None = Field(description="Its OpenTelemetry trace, in hex; null if it started without tracing.")


class Execution(ExecutionSummary):
    input: Json
    result: Json
    error: Error | None
    state: str = Field(description="A stable word for why it is where it is, such as `retrying` or `no_worker`.")
    explanation: str = Field(description="The same, as a sentence.")
    ahead: int | None = Field(None, description="How many are before it in its concurrency key's queue, up to 10,001.")
    search: dict[str, list[str]] = Field(description="The values of the function's search fields.")
    timeout: int | None
    execution_timeout: int | None
    retention_days: int | None
    redacted: bool = Field(description="This API key may not see data, so input, result and error are null.")
    gone: bool = Field(description="A duplicate of an execution that has passed retention: there is no result.")


class OperationOutline(Schema):
    id: str
    parent: str | None
    name: str | None
    label: str = Field(description="Its name or, without one, what it calls or waits for.")
    type: OperationType
    status: OperationStatus
    index: int | None = Field(description="From 0: of an item or branch, or of the flat one that it is directly in.")
    size: int | None = Field(description="A map's items or a parallel's branches, including those that never ran.")


class Operation(OperationOutline):
    sub_type: str | None
    source: str | None = Field(description="The file and line that asked for it, such as `shop/orders.py:12`.")
    started_at: datetime
    ended_at: datetime | None
    due_at: datetime | None = Field(description="A wait's end, a step's next attempt or a callback's timeout.")
    attempt: int = Field(description="Attempts that have ended.")
    at_most_once: bool
    abandoned: bool = Field(description="Its map or parallel ended without waiting for it.")
    callback: str | None
    child: UUID | None
    result: Json
    error: Error | None


class Filters(Schema):
    function: str | None = None
    version: str | None = None
    status: list[str] | None = Field(None, description=f"Any of {', '.join(Status.values)}.")
    q: str | None = Field(None, description="A name, id, ARN, error text, or a search field as `customer.id=42`.")
    waiting_for: str | None = Field(
        None, description=f"{', '.join(WaitingFor.values)}, worker, held (start, slot or limit), anything or nothing."
    )
    concurrency_key: str | None = Field(None, description="Needs permission to see data.")
    since: str | None = Field(None, description="Started at or after: a date, a time or an age such as `24h`.")
    until: str | None = Field(None, description="Started before.")
    ended_since: str | None = Field(None, description="Ended at or after: a date, a time or an age such as `24h`.")
    at: str | None = Field(None, description="A place on the function's map, where it waits or failed.")
    step: str | None = Field(None, description="The name of the operation where it waits or failed.")
    error_type: str | None = None
    failing: bool | None = Field(None, description="Failed and not marked as handled, or between attempts or crashes.")
    handled: bool | None = None
    overdue: bool | None = None
    on_hold: bool | None = None
    incomplete: bool | None = Field(None, description="Succeeded, though some map items or branches did not.")
    will_time_out: bool | None = Field(None, description="In a wait that ends after its deadline.")
    parent: str | None = Field(None, description="The id of the execution that invoked it.")

    def executions(self, who: Principal) -> ExecutionQuerySet:
        given: dict[str, Any] = self.model_dump()
        return search.Filters.parse(given).apply(lookup.executions(who), sees_data=who.sees_data)
