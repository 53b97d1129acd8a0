"""Finding the execution or the callback that a person names."""

import re
from argparse import Namespace
from itertools import islice

from durable_admin.cli import terminal
from durable_admin.client import ApiError, Client, Record
from executions.errors import Invalid, NotFound

_ID_OR_ARN = re.compile(r"(?:arn:.*/)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.IGNORECASE)
_CALLBACK_ID = re.compile(r"[0-9a-f]{48}")
_MOST_LISTED = 10


def _reference(options: Namespace) -> tuple[str, str | None]:
    """What was typed, and the execution id that it may be. A name may look like an id too."""
    if not (typed := options.execution.strip()):
        raise Invalid("The id or name is empty.")
    found = _ID_OR_ARN.fullmatch(typed)
    return typed, found and found[1]


def execution(client: Client, options: Namespace) -> Record:
    typed, possible_id = _reference(options)
    if possible_id and (found := _if_found(client, f"/executions/{possible_id}")):
        return found
    named = list(client.executions(name=typed, function=options.function))
    if not named:
        raise NotFound(f"There is no execution with the id or name {typed[:80]!r}.")
    if len(named) > 1:
        functions = ", ".join(sorted(each["function"] for each in named))
        raise Invalid(f"Several functions have an execution named {typed!r}: {functions}. Choose with --function.")
    return client.get(named[0])


def callback(client: Client, options: Namespace) -> Record:
    """By its own id, or as the only one that an execution waits for. An approver's API key sees no executions."""
    typed, possible_id = _reference(options)
    if _CALLBACK_ID.fullmatch(typed) and (found := _if_found(client, f"/callbacks/{typed}")):
        return found
    waiting = list(islice(client.callbacks(possible_id), _MOST_LISTED)) if possible_id else []
    waiting = waiting or list(islice(client.callbacks(execution_name=typed, function=options.function), _MOST_LISTED))
    if not waiting:
        raise NotFound(f"No execution with the id or name {typed[:80]!r} is waiting for an answer that you can see.")
    if len(waiting) > 1:
        choices = "".join(f"\n  {each['id']}  {terminal.plain(describe_callback(each))}" for each in waiting)
        raise Invalid(f"Several requests are waiting. Give the id of one:{choices}")
    return waiting[0]


def title(callback: Record) -> str:
    return (callback["approval"] or {}).get("title") or callback["name"] or "A callback"


def describe_callback(callback: Record) -> str:
    return f"{title(callback)} ({callback['function']} {callback['execution_name']})"


def _if_found(client: Client, path: str) -> Record | None:
    try:
        return client.request("GET", path)
    except ApiError as error:
        if error.code != "NotFound":
            raise
    return None
