"""The commands that change something: `start`, `stop`, `cancel`, `retry`, `signal`, `approve` and `reject`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from durable_admin.cli import finding, terminal
from durable_admin.client import ApiError, Client, Record
from executions.errors import Conflict
from executions.formats import payloads
from executions.management import arguments

_RETRY_PLAN = {
    "undos": "Undos that run first",
    "again": "Runs again",
    "discarded": "Is forgotten, and runs again if the handler gets there",
    "undecided": "May already have had its effect; needs --repeat-interrupted",
}
_CANCEL_PLAN = {
    "running": "Finishes, and is then undone",
    "undone": "Is undone",
    "unknown": "May have had its effect, and is not undone",
}
_RETRY_FIELDS = re.compile(r"`?\b(repeat_interrupted|stop_children|only_undos)\b`?")
_MOST_NAMED = 20


def _json(options: Namespace, option: str) -> Any:
    text = arguments.json_text(getattr(options, option), option)
    return payloads.ABSENT if text is None else payloads.parse(text)


def _add_reason(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", default="", help="why, for the audit trail")


def _report(options: Namespace, execution: Record) -> None:
    if options.json:
        terminal.as_json(execution)
    else:
        terminal.outcome(execution, terminal.text(f"{execution['function']} {execution['name']}:", "bold"))


def _report_plan(options: Namespace, plan: Record, headings: dict[str, str]) -> None:
    if options.json:
        terminal.as_json(plan)
        return
    for part in (plan, *plan["children"]):
        if part is not plan:
            terminal.line(terminal.text(f"Child {part['execution']}", "bold"))
        for name, heading in headings.items():
            if part[name]:
                terminal.paragraph(f"{heading}: {_named(part[name])}")
    terminal.line("This was a dry run, and nothing has changed.")


def _named(operations: list[Record]) -> str:
    counted = list(Counter(operation["label"] for operation in operations).items())
    named = ", ".join(label if count == 1 else f"{label} ({count:,} times)" for label, count in counted[:_MOST_NAMED])
    more = sum(count for _, count in counted[_MOST_NAMED:])
    return f"{named} and {more:,} more" if more else named


def start(client: Client, options: Namespace) -> int:
    given = {option: getattr(options, option) for option in ("name", "priority", "start_at")}
    # A number in JSON text is what the person wrote, and no Decimal that the handler must get as one.
    execution = client.start(options.function, _json(options, "input"), decimals=[], **given)
    if options.wait:
        try:
            execution = client.wait(execution)
        except (KeyboardInterrupt, ApiError):
            terminal.note(f"Stopped waiting. Execution {execution['id']} goes on.")
            raise
    terminal.as_json(execution)
    return int(options.wait and execution["status"] != "SUCCEEDED")


def add_stop_arguments(parser: ArgumentParser) -> None:
    _add_reason(parser)
    parser.add_argument("--kill", action="store_true", help="kill a running step instead of letting it finish")
    parser.add_argument("--children", action="store_true", help="also stop the executions that it invoked")


def stop(client: Client, options: Namespace) -> None:
    execution = finding.execution(client, options)
    _report(options, client.stop(execution, options.reason, kill=options.kill, children=options.children))


def add_cancel_arguments(parser: ArgumentParser) -> None:
    _add_reason(parser)
    parser.add_argument("--dry-run", action="store_true", help="say what it would do, and change nothing")


def cancel(client: Client, options: Namespace) -> None:
    reply = client.cancel(finding.execution(client, options), options.reason, dry_run=options.dry_run)
    _report_plan(options, reply, _CANCEL_PLAN) if options.dry_run else _report(options, reply)


def add_retry_arguments(parser: ArgumentParser) -> None:
    add_cancel_arguments(parser)
    parser.add_argument("--from", dest="from_operation", metavar="OPERATION", help="re-run from this id or name")
    parser.add_argument("--version", help="carry on under this function version or alias")
    parser.add_argument("--only-undos", action="store_true", help="run only the undos that failed")
    parser.add_argument("--stop-children", action="store_true", help="stop running children that a re-run replaces")
    parser.add_argument(
        "--repeat-interrupted", action="store_true", help="also run steps that may already have had their effect"
    )


def retry(client: Client, options: Namespace) -> None:
    names = ("dry_run", "from_operation", "version", "only_undos", "stop_children", "repeat_interrupted")
    given = {name: getattr(options, name) for name in names}
    try:
        reply = client.retry(finding.execution(client, options), options.reason, **given)
    except ApiError as error:
        # The server advises in the API's terms.
        advice = _RETRY_FIELDS.sub(lambda field: f"--{field[1].replace('_', '-')}", str(error))
        raise ApiError(advice, error.status, error.code) from None
    _report_plan(options, reply, _RETRY_PLAN) if options.dry_run else _report(options, reply)


def add_signal_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("signal", help="the name that the handler waits for")
    parser.add_argument("--data", metavar=arguments.JSON_OR_FILE, help="@- reads standard input")
    parser.add_argument("--id", help="a second signal with this id succeeds, and adds nothing")
    _add_reason(parser)


def signal(client: Client, options: Namespace) -> None:
    body = {"signal": options.signal, "data": _json(options, "data"), "id": options.id, "reason": options.reason}
    path = f"/executions/{finding.execution(client, options)['id']}/signals"
    (reached,) = client.request("POST", path, body)["executions"]
    if options.json:
        terminal.as_json(reached)
    else:
        outcome = "already had a signal with this id" if reached["repeated"] else f"was sent {options.signal}"
        terminal.line(f"{reached['function']} {reached['name']} {outcome}.")


def add_reject_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--comment", "--reason", default="", help="why, for the handler and the audit trail")
    parser.add_argument("--yes", action="store_true", help="do not ask first, even in a terminal")


def add_approve_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--result", metavar=arguments.JSON_OR_FILE, help="the form's values, or a callback's result")
    add_reject_arguments(parser)


def approve(client: Client, options: Namespace) -> None:
    result = _json(options, "result")
    _report_answer(options, client.succeed(_confirmed(client, options, "Approve"), result, options.comment), "Approved")


def reject(client: Client, options: Namespace) -> None:
    _report_answer(options, client.fail(_confirmed(client, options, "Reject"), options.comment), "Rejected")


def _confirmed(client: Client, options: Namespace, verb: str) -> Record:
    """An execution's name stands for whichever request waits now, so a person sees that one before answering it."""
    callback = finding.callback(client, options)
    if sys.stdin.closed or not sys.stdin.isatty() or options.yes or callback["id"] == options.execution.strip():
        return callback
    if details := (callback["approval"] or {}).get("details"):
        terminal.note(terminal.payload(details).plain)
    print(f"{verb}: {terminal.plain(finding.describe_callback(callback))}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Conflict("Nothing was answered.")
    return callback


def _report_answer(options: Namespace, callback: Record, verb: str) -> None:
    if options.json:
        terminal.as_json(callback)
    else:
        terminal.line(f"{verb}: {finding.describe_callback(callback)}")
