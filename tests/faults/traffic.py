"""The product's users during a run: clients that start executions and answer callbacks, and a restless operator.

They write down what they were told, for the audit to hold the product to.
"""

import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random
from threading import Thread
from uuid import UUID, uuid4

from tests.faults.site import UNREACHABLE

_ACTIONS = ["stop", "stop", "cancel", "kill", "retry", "retry", "pause", "pause", "resume"]
_ACTIONS_ON_TRIPS = ["cancel", "cancel", *_ACTIONS]
_REMOVALS = ["stop", "retry", "delete", "purge"]
_UNFINISHED = """SELECT id, parent_id, status FROM executions_execution
    WHERE status <> 'SUCCEEDED' AND (purge_at IS NULL OR purge_at > %s)"""
# Suspended, with nothing left that could wake it in the next ten minutes.
_ASLEEP = """SELECT id FROM executions_execution e
    WHERE status = 'RUNNING' AND token IS NULL AND ready_at IS NULL AND due_at > %s AND NOT EXISTS (
        SELECT 1 FROM executions_operation o WHERE o.execution_id = e.id AND o.status = 'STARTED'
        AND o.type IN ('CALLBACK', 'CHAINED_INVOKE') AND NOT o.abandoned AND NOT o.discarded)"""


class Traffic:
    def __init__(self, site, seed, answers=True):
        self.site, self._seed, self._answers = site, seed, answers
        self.started = {}  # execution id: (function, event), for each acknowledged start
        self.answers = defaultdict(dict)  # callback id: {answer: "taken", "refused" or "unknown"}
        self.stopped, self.removable, self.deleted = set(), set(), set()
        self.actions, self.errors = Counter(), []
        self.asleep, self.unfinished = set(), 0
        self._pending, self._asked, self._answering, self._closed = set(), {}, set(), False
        self._clients, self._answerers, self._operators = (ThreadPoolExecutor(size) for size in (4, 32, 32))
        self._reader = Thread(target=self._read_requests, daemon=True)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._reader.join()
        for pool in (self._clients, self._answerers, self._operators):
            pool.shutdown(cancel_futures=True)

    @property
    def pending(self):
        return len(self._pending)

    def _later(self, pool, action, *arguments):
        def done(future):
            if not future.cancelled() and future.exception():
                self.errors.append(f"{action.__name__} raised {future.exception()!r}")
            self._pending.discard(future)

        self._pending.add(future := pool.submit(action, *arguments))
        future.add_done_callback(done)

    def _call(self, method, path, body, expected):
        status, reply = self.site.call(method, path, body)
        if status not in (None, 503, *expected):
            self.errors.append(f"{method} {path} was answered with {status}: {reply}")
        return status, reply

    # ---- clients

    def start_any(self, n):
        random = Random(f"{self._seed}/{n}")
        function = random.choice(["order", "order", "batch", "race", "hurried", "trip"])
        event = {"n": n} | ({"timeout": 2} if function == "order" and random.random() < 0.4 else {})
        actions = random.choices([[], _ACTIONS, _REMOVALS], [70, 24, 6])[0]
        if function == "trip" and not actions and random.random() < 0.5:
            actions = _ACTIONS_ON_TRIPS
        function += random.choice(["", "-shared"])
        self._later(self._clients, self.start, function, event, actions, random)

    def start(self, function, event, actions=(), random=None):
        body = {"name": f"run-{event['n']}", "input": event}
        status, execution = self.site.retry_on_outage("POST", f"/functions/{function}/executions", body)
        assert status in (200, 201), (status, execution)
        self.started[execution_id := UUID(execution["id"]).hex] = function, event
        if actions is _REMOVALS:
            self.removable.add(execution_id)
        if actions:
            rounds = [(random.uniform(0, 1), random.choices(actions, k=3)) for _ in range(2)]
            self._later(self._operators, self._meddle, execution_id, rounds)
        return execution_id

    def _read_requests(self):
        seen = 0
        while not self._closed:
            for entry in self.site.ledger.entries(seen):
                seen += 1
                if self._answers and "callback" in entry and entry["callback"] not in self._asked:
                    self._asked[entry["callback"]] = entry
                    self._answer_soon(entry["callback"])
            time.sleep(0.02)

    def _answer_soon(self, callback_id):
        self._answering.add(callback_id)
        for _ in range(1 + (callback_id[0] in "0123")):  # a quarter get two rival answers
            self._later(self._answerers, self._answer_in_time, callback_id)

    def _answer_in_time(self, callback_id):
        entry = self._asked[callback_id]
        # Aimed at the very moment of its timeout, if it has one.
        time.sleep(max(0.05, entry["at"] + entry["timeout"] + Random(callback_id).uniform(-0.2, 0.05) - time.time()))
        self.answer(callback_id)
        self._answering.discard(callback_id)

    def answer(self, callback_id):
        answer = uuid4().hex
        status, _ = self._call("POST", f"/callbacks/{callback_id}/succeed", {"result": answer}, (200, 404, 409))
        fate = self.answers[callback_id][answer] = {200: "taken", 404: "refused", 409: "refused"}.get(status, "unknown")
        return fate

    # ---- the operator

    def _meddle(self, execution_id, rounds):
        for delay, actions in rounds:
            time.sleep(delay)
            with ThreadPoolExecutor(len(actions)) as at_once:
                list(at_once.map(lambda action: self._operate(execution_id, action), actions))

    def _operate(self, execution_id, action):
        path, gone = f"/executions/{execution_id}", [404] if execution_id in self.removable else []
        if action == "delete":
            status, _ = self._call("DELETE", path, None, (204, 409, *gone))
            if status == 204:
                self.deleted.add(execution_id)
        elif action == "purge":
            with suppress(*UNREACHABLE):  # stands for the days that its retention takes to pass
                expire = "UPDATE executions_execution SET expires_at = ended_at, purge_at = ended_at WHERE id = %s"
                self.site.query(f"{expire} AND ended_at IS NOT NULL", execution_id)
            status, _ = self._call("POST", "/purge", {}, (200, 202))
        elif action == "cancel":
            self.stopped.add(execution_id)
            status, _ = self._call("POST", f"{path}/cancel", {}, (200, 409, *gone))
        elif action in ("stop", "kill"):
            self.stopped.add(execution_id)
            status, _ = self._call("POST", f"{path}/stop", {"kill": action == "kill"}, (200, 409, *gone))
        else:
            status, reply = self._call("POST", f"{path}/{action}", {}, (200, 409, *gone))
            if status == 409 and reply["code"] == "NeedsDecision":
                status, _ = self._call("POST", f"{path}/retry", {"repeat_interrupted": True}, (200, 409, *gone))
        self.actions[action] += status in (200, 202, 204)

    def tend(self):
        """Resume what is paused, retry what has ended badly, and answer what still waits. Returns the event total."""
        now = datetime.now(UTC)
        with suppress(*UNREACHABLE):
            self.asleep |= {row["id"] for row in self.site.query(_ASLEEP, now + timedelta(minutes=10))}
            rows = [row for row in self.site.query(_UNFINISHED, now) if row["id"] not in self.asleep]
            # A failed child is retried with its parent.
            self.unfinished = sum(row["id"] in self.started or row["status"] == "RUNNING" for row in rows)
            for row in rows:
                if row["id"] in self.started and row["status"] != "RUNNING":
                    self._operate(row["id"], "resume" if row["status"].startswith("PAUS") else "retry")
            for row in self.site.query("SELECT id FROM executions_callback WHERE status = 'WAITING'"):
                if row["id"] in self._asked and row["id"] not in self._answering:
                    self._answer_soon(row["id"])
            return self.site.query("SELECT sum(last_event) AS events FROM executions_execution")[0]["events"]
        self.unfinished = max(self.unfinished, 1)
        return None

    def settle(self, patience=120):
        """Until everything has succeeded or is asleep for good, or nothing has happened for `patience` seconds."""
        progress, moved_at = None, time.monotonic()
        while time.monotonic() - moved_at < patience:
            idle, events = not self.pending, self.tend()
            if idle and not self.pending and not self.unfinished:
                return
            if events != progress:
                progress, moved_at = events, time.monotonic()
            time.sleep(0.3)
