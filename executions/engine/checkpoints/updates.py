"""What a handler can ask for in a checkpoint, and the checks that need no state."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from executions import limits
from executions.errors import ErrorObject, Invalid
from executions.formats import payloads

_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_SUB_TYPE = re.compile(r"[a-zA-Z0-9_-]{0,32}")
_SURELY_SMALL_CHARS = limits.OPERATION_BYTES // 4
_ACTIONS = {
    "EXECUTION": ("SUCCEED", "FAIL"),
    "CONTEXT": ("START", "SUCCEED", "FAIL"),
    "STEP": ("START", "SUCCEED", "FAIL", "RETRY"),
    "WAIT": ("START", "CANCEL"),
    "CALLBACK": ("START",),
    "CHAINED_INVOKE": ("START",),
}


@dataclass(slots=True)
class Update:
    """Lambda's OperationUpdate, flattened."""

    id: str
    type: str
    action: str
    parent_id: str = ""
    name: str = ""
    sub_type: str = ""
    payload: str | None = None
    error: ErrorObject | None = None
    seconds: int = 0  # a wait's length, the delay before a step's next attempt, or a callback's timeout
    heartbeat_seconds: int = 0
    replay_children: bool = False
    function: str = ""
    tenant_id: str | None = None

    # What the wire does not carry, and only a handler in a sandbox can tell.
    path: str = ""
    began_at: datetime | None = None  # a START may wait for a checkpoint to ride along with
    at_most_once: bool = True
    awaits_reply: bool = False  # a step's START whose body has not begun
    late: bool = False  # the result of a step whose branch was abandoned while it ran
    large: bool = False  # from a @durable_function, whose payloads may be as large as an execution's own
    options: dict[str, Any] | None = None  # for the row: where in the code it is, and its place in a map
    approval: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        kind = self.type.lower().removeprefix("chained_")
        return f"{kind} {self.name[:60]!r}" if self.name else f"an unnamed {kind}"

    @property
    def reports_step(self) -> bool:
        return self.type == "STEP" and self.action != "START"


def check(update: Update) -> None:
    if update.action not in _ACTIONS.get(update.type, ()):
        raise Invalid(f"An operation of type {update.type} has no action {update.action}.")
    if not _ID.fullmatch(update.id) or not _SUB_TYPE.fullmatch(update.sub_type):
        raise Invalid(f"The id or subtype of {update.label} is too long, or not all letters, digits, - and _.")
    if len(update.name) > limits.OPERATION_NAME_CHARS:
        raise Invalid(
            f"The name of {update.label} has {len(update.name):,} characters; "
            f"the limit is {limits.OPERATION_NAME_CHARS}."
        )
    if update.payload is not None and len(update.payload) > _SURELY_SMALL_CHARS:
        limit = limits.RESULT_BYTES if update.type == "EXECUTION" or update.large else limits.OPERATION_BYTES
        what = "input" if update.type == "CHAINED_INVOKE" else "result"
        payloads.check_size(update.payload, limit, f"The {what} of {update.label}")
    if update.action == "RETRY" or (update.type, update.action) == ("WAIT", "START"):
        _check_seconds(update, "delay", update.seconds, 1, limits.YEAR_SECONDS)
    elif update.type == "CALLBACK":
        _check_seconds(update, "timeout", update.seconds, 0, limits.CALLBACK_TIMEOUT_SECONDS)
        _check_seconds(update, "heartbeat timeout", update.heartbeat_seconds, 0, limits.CALLBACK_TIMEOUT_SECONDS)


def check_operation_count(count: int) -> None:
    if count > limits.OPERATIONS:
        raise Invalid(
            f"An execution can have at most {limits.OPERATIONS:,} operations. "
            "Split the work between several executions, for example by invoking one for each batch."
        )


def check_depth(context_path: str) -> None:
    if context_path.count("/") > limits.CONTEXT_DEPTH:
        raise Invalid(
            f"Contexts can be nested at most {limits.CONTEXT_DEPTH} deep, and a map or parallel counts as two levels. "
            "Use a loop in place of recursion."
        )


def _check_seconds(update: Update, what: str, seconds: int, lowest: int, highest: int) -> None:
    if not lowest <= seconds <= highest:
        raise Invalid(f"The {what} of {update.label} is {seconds:,} s; it must be from {lowest} to {highest:,} s.")
