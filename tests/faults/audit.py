"""After a run: holding the product's tables against the ledger and against what its users were told."""

import json
from collections import Counter, defaultdict
from uuid import UUID

from executions.errors import NEIGHBOUR_KILLED, SHARED_CRASH
from tests.faults import histories

_VALUES = {
    "order": lambda n: n * 2,
    "batch": lambda n: n * 11 + 8,
    "parcel": lambda n: n * 10,
    "race": lambda n: -n,
    "hurried": lambda n: n + 1,
    "trip": lambda n: n * 3,
}
# A lost sandbox fails a plain function, and so its callers. An interrupted at-most-once step needs an operator.
# A caller that is stopped and retried while it waits for its cancelled child is given that child's end.
_WITH_CALLER = "Cancelled, because the execution that invoked it"
_EXCUSES = (
    "was killed by signal 9",
    "A plain function runs only once",
    "Execution.NeedsDecision",
    "Overbooked",
    _WITH_CALLER,
)


def problems(site, traffic):
    """Everything that is wrong, as sentences. Call it once the run has settled."""
    found = list(traffic.errors)
    found += [
        f"{name} exited by itself" for name, product in site.running.items() if product.process.poll() is not None
    ]
    for table in ("event", "operation", "callback", "logline"):
        orphans = f"SELECT 1 FROM executions_{table} WHERE execution_id NOT IN (SELECT id FROM executions_execution)"
        found += [f"a removed execution left rows in {table}"] * bool(site.query(orphans))

    site.retry_on_outage("POST", "/purge", {})
    executions = {row["id"]: row for row in site.query("SELECT * FROM executions_execution")}
    events = _by("execution_id", site.query("SELECT * FROM executions_event ORDER BY execution_id, number"))
    steps = _by("execution_id", site.query("SELECT * FROM executions_operation WHERE type = 'STEP' AND NOT discarded"))
    _fill_in_payloads(events, steps)
    children, effects = _by("parent_id", executions.values()), _by("execution", site.ledger.entries())

    for lost in traffic.started.keys() - executions.keys() - traffic.removable:
        found.append(f"{lost}: its start was acknowledged, but it does not exist")
    found += [f"{key}: it was deleted, but still exists" for key in traffic.deleted & executions.keys()]
    found += [f"{key}: it sleeps on, though what it waited for has come" for key in traffic.asleep]
    for key, row in executions.items():
        if row["purge_at"] and row["purge_at"] == row["ended_at"]:
            continue  # past retention, and perhaps being purged right now
        wrong = [
            *histories.problems(row["status"], row["last_event"], events[key]),
            *_ends(row, events[key], key in traffic.stopped),
            *_effects(row, steps[key], effects[key], events[key]),
            *_isolation(row, effects[key], events[key]),
        ]
        if row["status"] == "SUCCEEDED" and row["durable"]:
            result = json.loads(events[key][-1]["payload"])
            wrong += _result(row, json.loads(events[key][0]["payload"]), result, steps[key], children[key])
            wrong += _undos(row, steps[key], effects[key], events[key])
            wrong += _answer(result, effects[key], traffic.answers)
        elif key in traffic.started:
            wrong.append(f"it is {row['status']}, not SUCCEEDED")
        found += [f"{key} ({row['function']}): {problem}" for problem in wrong]
    return found


def _by(field, rows):
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[field]].append(row)
    return grouped


def _fill_in_payloads(events, steps):
    """A payload is stored once, in the first event that has it. Other rows hold that event's number."""
    for execution_id, history in events.items():
        for rows, column in ((history, "payload"), (steps[execution_id], "result")):
            for row in rows:
                if number := row[f"{column}_event"]:
                    row[column] = history[number - 1]["payload"]


def _workflow(row):
    return row["function"].removesuffix("-shared")


def _invocation(completed):
    """The number of the invocation that an InvocationCompleted event is about."""
    return (UUID(json.loads(completed["details"])["RequestId"]).int ^ UUID(completed["execution_id"]).int) >> 32


def _isolation(row, entries, events):
    if any(entry["attributed_to"] != row["id"] for entry in entries):
        yield "its code was taken for another execution's"
    shared = {entry["invocation"] for entry in entries if entry["shared"]}
    cut_short = {
        _invocation(event): json.loads(event["error"])["ErrorType"]
        for event in events
        if event["type"] == "InvocationCompleted" and event["error"]
    }
    if _workflow(row) == row["function"]:
        if shared or {NEIGHBOUR_KILLED, SHARED_CRASH} & {*cut_short.values()}:
            yield "it shared a process, though its function is isolated"
        return
    if any(entry["invocation"] == 1 and not entry["shared"] for entry in entries):
        yield "it began in a process of its own, though its function is shared"
    # A retry or an undo gives the execution a fresh start.
    afresh = row["retries"] or any(event["sub_type"] == "UndoGroup" for event in events)
    if not afresh and any(cause == SHARED_CRASH and number + 1 in shared for number, cause in cut_short.items()):
        yield "it shared a process again straight after a crash there"


def _ends(row, events, stopped):
    for event in events:
        if (
            (event["type"] == "ExecutionFailed" and not any(excuse in event["error"] for excuse in _EXCUSES))
            or (event["type"] == "ExecutionStopped" and not stopped and _WITH_CALLER not in event["error"])
            or (event["type"] == "ExecutionTimedOut" and _workflow(row) != "hurried")
        ):
            yield f"{event['type']} without cause: {event['error'][:300]}"


def _recorded(steps):
    return {
        step["name"]: json.loads(step["result"]) for step in steps if step["status"] == "SUCCEEDED" and step["result"]
    }


def _effects(row, steps, entries, events):
    recorded = _recorded(steps)
    announced = Counter(event["name"] for event in events if event["type"] == "StepStarted")
    for name, runs in _by("step", [entry for entry in entries if "attempt" in entry]).items():
        # A frozen invocation may still begin a step that its successor has done. It is fenced, and not heard.
        last = sorted(runs, key=lambda run: run["invocation"])[-1]
        if recorded.get(name, last["nonce"]) != last["nonce"]:
            yield f"step {name!r} ran again after the run whose result was checkpointed"
        for run in runs:
            if any(recorded.get(earlier) != nonce for earlier, nonce in run["saw"].items()):
                yield f"step {name!r} was handed a result that is not the checkpointed one"
        if runs[0]["once"]:
            # An operator's retry starts counting attempts afresh.
            most = max(Counter(run["attempt"] for run in runs).values())
            if most > 1 + row["retries"] or (row["status"] == "SUCCEEDED" and len(runs) > announced[name]):
                yield f"an attempt of the at-most-once step {name!r} ran twice"


def _undos(row, steps, entries, events):
    """Whatever was checkpointed as held, and is not held in the end, was given back, and only once."""
    kept, releases = _recorded(steps), _by("released", [entry for entry in entries if "released" in entry])
    held = {}
    for position, event in enumerate(events):
        if event["type"] != "StepSucceeded":
            continue
        if event["name"].startswith("hold "):
            if event["name"] in held:
                yield f"step {event['name']!r} ran again, but its undo was skipped"
            held[event["name"]] = json.loads(event["payload"])
        elif event["name"].startswith("undo hold "):
            name = event["name"].removeprefix("undo ")
            if name == "hold seat" and len(held) > 1:
                yield "the oldest step was undone before a newer one"
            invocations = [entry["invocation"] for entry in releases.pop(held.pop(name, None), [])]
            completed = next(later for later in events[position:] if later["type"] == "InvocationCompleted")
            checkpointed_by = _invocation(completed)
            if not invocations:
                yield f"{event['name']!r} was checkpointed, but did not give back its step's result"
            elif max(invocations) > checkpointed_by or len(set(invocations)) < len(invocations):
                yield f"{event['name']!r} ran again after its checkpoint"
    if any(kept.get(name) != nonce for name, nonce in held.items()):
        yield "a step's result was replaced, but its undo was skipped"
    if releases:
        yield "something was given back with no undo checkpointed for it"


def _result(row, event, result, steps, children):
    if result["value"] != _VALUES[_workflow(row)](event["n"]):
        yield f"its result is wrong: {result}"
    if not result["seen"].items() <= _recorded(steps).items():
        yield "its result is not made of its steps' checkpointed results"
    if len(children) != (_workflow(row) in ("batch", "parcel")):
        yield f"it has {len(children)} children"


def _answer(result, entries, answers):
    callbacks = {entry["callback"] for entry in entries if "callback" in entry}
    given = {answer: fate for callback in callbacks for answer, fate in answers[callback].items()}
    taken = [answer for answer, fate in given.items() if fate == "taken"]
    answer = result.get("answer")
    if taken and taken != [answer]:
        yield f"the answers {taken} were acknowledged, but it went on with {answer!r}"
    if answer is not None and given.get(answer, "refused") == "refused":
        yield f"it went on with the answer {answer!r}, which was refused or never given"
    if answer is None and callbacks and not any(entry.get("timeout") for entry in entries):
        yield "it went on without an answer"
