"""What makes a history legal, written down apart from the engine that writes them."""

import json
import re

_EVENT = re.compile(r"(Execution|Step|Context|Wait|Callback|ChainedInvoke|Invocation)(\w+)")
_ENDS = {"Succeeded": "SUCCEEDED", "Failed": "FAILED", "TimedOut": "TIMED_OUT", "Stopped": "STOPPED"}


def problems(status, last_event, events):
    """`events` are rows of one execution, in order, with their details as JSON text."""
    if [event["number"] for event in events] != list(range(1, last_event + 1)):
        yield "its history has a gap"
    state, operations, requests, undos = "new", {}, set(), set()
    for event in events:
        kind, verb = _EVENT.fullmatch(event["type"]).groups()
        details = json.loads(event["details"] or "{}")
        if kind == "Execution":
            legal, state = _execution(state, verb, details, bool(undos))
            if "retry" in details:
                # What has not succeeded may now begin afresh, and so may whatever a retry resets around it.
                operations = {key: was if was == "done" else "retried" for key, was in operations.items()}
        elif kind == "Invocation":
            legal = state == "RUNNING" and details["RequestId"] not in requests
            requests.add(details["RequestId"])
        else:
            if event["sub_type"] == "UndoGroup" and verb != "Started":
                # Undone steps count as not done, so a retry runs them again, and what came after them.
                operations = {key: was if key in undos else "retried" for key, was in operations.items()}
            elif event["sub_type"] == "Undo":
                undos.add(event["operation_id"])
            before = operations.get(event["operation_id"], "new")
            legal, operations[event["operation_id"]] = _operation(before, kind, verb, event, details)
            parent_began = not event["parent_id"] or event["parent_id"] in operations
            # While it is paused only the service acts: timers fire, and answers arrive.
            allowed = state == "RUNNING" or (
                state == "PAUSED" and kind not in ("Step", "Context") and verb != "Started"
            )
            # A stop or a deadline ends the undoing of a paused execution too.
            allowed = allowed or (state == "PAUSED" and event["sub_type"].startswith("Undo"))
            legal = legal and parent_began and allowed
        if not legal:
            yield f"event {event['number']}, {event['type']} {event['name']!r}, is out of place"
    if state != status.replace("PAUSING", "RUNNING"):
        yield f"it is {status}, but its history leaves it {state}"


def problems_of(run):
    """For a `Run` in this process."""
    row, events = run.row, [vars(event) | {"details": json.dumps(event.details or {})} for event in run.events]
    return list(problems(row.status, row.last_event, events))


def _execution(state, verb, details, undone):
    if verb == "Started":
        return state == "new", "RUNNING"
    if verb == "Paused":
        return state == "RUNNING", "PAUSED"
    if verb == "Resumed":
        return state in (("FAILED", "TIMED_OUT", "STOPPED") if "retry" in details else ("PAUSED",)), "RUNNING"
    return state == "RUNNING" or (state == "PAUSED" and verb in ("Stopped", "TimedOut") + ("Failed",) * undone), _ENDS[
        verb
    ]


def _operation(before, kind, verb, event, details):
    if verb == "Started":
        # An invocation announces again a step or context that an interrupted one had begun.
        again = before == "begun" and kind in ("Step", "Context")
        return before in ("new", "retried", "between attempts") or again, "begun"
    if "NextAttemptDelaySeconds" in details.get("RetryDetails", {}):
        return before in ("begun", "retried", "between attempts"), "between attempts"
    # A wait_for_callback is reset whole, and a map or parallel reopened, even after parts of it have succeeded.
    final = verb == "Succeeded" and kind != "Context" and not event["name"].endswith("submitter")
    polled = before == "between attempts" and event["sub_type"] == "WaitForCondition"
    return before in ("begun", "retried") or polled, "done" if final else "ended"
