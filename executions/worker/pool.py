"""A worker's sandboxes: forked as work needs them, watched by one thread, and retired when idle, old or grown.

Everything here happens under one lock, and nothing under it waits for a process or for the database.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from executions.database.outages import log_and_continue
from executions.engine.ending import Outcome
from executions.functions.registry import VersionId
from executions.functions.sources import Deployed
from executions.models import Execution
from executions.worker import forking, sharing, watch
from executions.worker.capacity import Capacity
from executions.worker.database_server import DatabaseServer
from executions.worker.errands import Errands
from executions.worker.function_sandboxes import FunctionSandboxes, Template
from executions.worker.machine import Machine
from executions.worker.meter import LATEST_SAMPLE_SECONDS, Meter
from executions.worker.occupancy import Running
from executions.worker.pipe import Pipe, Pipes
from executions.worker.sampler import Sampler
from executions.worker.sandboxes import Sandboxes
from executions.worker.watch import Sandbox

logger = logging.getLogger(__name__)
_LOOK_SECONDS = LATEST_SAMPLE_SECONDS


class Pool:
    # Set by the worker, and called outside the lock.
    on_hint: Callable[[str, str], None]
    on_room: Callable[[], None]
    on_end: Callable[[Running, Outcome | None], None]  # it writes any outcome, and then calls `forget`

    def __init__(
        self,
        functions: dict[VersionId, Deployed],
        sandboxes: Sandboxes,
        concurrency: int | None,
        database: DatabaseServer,
    ) -> None:
        self._functions = {version_id: FunctionSandboxes(each) for version_id, each in functions.items()}
        self._sandboxes, self._database, self._machine = sandboxes, database, Machine()
        self._capacity = Capacity(self._functions.values(), concurrency, self._machine)
        self._running: set[Running] = set()
        self._lock = threading.Lock()
        self._afterwards: list[Callable[[], None]] = []
        self._forker = Errands("durable-forks", "start or kill a sandbox")
        self._sampler, self._deaths = Sampler(self._functions.values(), self._capacity), watch.Deaths(self._machine)
        self._pipes = Pipes[tuple[FunctionSandboxes, Sandbox]]()
        self._looked_at = 0.0
        self._is_draining = self._may_have_room = False

    def start(self) -> None:
        threading.Thread(target=self._watch, name="durable-sandboxes", daemon=True).start()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            yield
            afterwards, self._afterwards = self._afterwards, []
        for action in afterwards:
            with log_and_continue("act on a sandbox's message"):
                action()

    # ---- what the worker asks

    def room(self, version_ids: Iterable[VersionId]) -> dict[VersionId, int]:
        """For those that have any. The fewest invocations come first, so that no backlog holds up another function."""
        found = []
        with self._lock:
            demand = self._capacity.demand()
            for version_id in version_ids:
                function = self._functions[version_id]
                count, limit = self._capacity.room(function, demand)
                if count:
                    found.append((function.invocations, function.served_at, version_id, count))
                elif limit:
                    self._note_limit(limit)
        return {version_id: count for *_, version_id, count in sorted(found)}

    def is_warm(self, version_id: VersionId) -> bool:
        """Whether a sandbox that exists could take an invocation now."""
        function = self._functions[version_id]
        return bool(function.idle or function.shared) and bool(self.room([version_id]))

    def run(self, claimed: list[Execution]) -> None:
        """All are of one function version."""
        function, batch = self._functions[claimed[0].function, claimed[0].version], [*map(Running, claimed)]
        with self._locked():
            self._running.update(batch)
            self._capacity.invocations += len(batch)
            function.invocations += len(batch)
            together: list[Running] = []
            for running in batch:
                if not function.is_shared:
                    self._hand_over(function, [running], shared=False)
                else:
                    (function.waiting if sharing.runs_alone(running.execution) else together).append(running)
            while together:
                together = self._hand_over(function, together, shared=True)
            self._serve_waiting(function)

    def forget(self, running: Running) -> None:
        """Until now the worker has kept its lease."""
        with self._lock:
            self._running.remove(running)
            self._capacity.invocations -= 1
            self._functions[running.execution.function, running.execution.version].invocations -= 1

    def running(self) -> list[Running]:
        with self._lock:
            return list(self._running)

    def limited_by(self, within_seconds: float) -> str:
        with self._lock:
            return self._sampler.limited_by(within_seconds)

    @property
    def size(self) -> int:
        return self._capacity.sandboxes

    def most_sandboxes(self) -> int:
        with self._lock:
            return self._capacity.most_sandboxes()

    def drain(self) -> None:
        self._is_draining = True
        self._sandboxes.drain()

    def close(self) -> None:
        self._forker.wait()

    # ---- growing

    def _note_limit(self, limit: str) -> None:
        if self._sampler.note_limit(limit):
            self._pipes.interrupt()

    def _serve_waiting(self, function: FunctionSandboxes) -> None:
        while function.waiting:
            if self._is_draining or function.waiting[0].cancelled:
                self._end(function.waiting.popleft(), Outcome("INTERRUPTED"))
                continue
            count, limit = self._capacity.isolated_room(function, self._capacity.demand())
            if not count:
                self._note_limit(limit)
                return
            self._hand_over(function, [function.waiting.popleft()], shared=False)

    def _hand_over(self, function: FunctionSandboxes, batch: list[Running], *, shared: bool) -> list[Running]:
        """Returns those for which the sandbox had no room."""
        try:
            sandbox = self._warm(function, shared) or self._new(function, shared)
        except (OSError, RuntimeError) as error:  # it is out of descriptors, or of threads
            for running in batch:
                self._end(running, watch.not_started(error))
            return []
        taken, now = batch[: sandbox.room()], time.monotonic()
        for running in taken:
            running.since = now
        sandbox.occupancy.admit(taken)
        self._finish_sending(sandbox)
        sandbox.used_at = now
        new_bytes = len(taken) * function.profile.shared_bytes if shared else 0
        if sandbox not in function.busy:
            function.busy.add(sandbox)
            sandbox.meter.begin(sandbox.pid, now)
            new_bytes += sandbox.meter.unallocated_bytes
        self._capacity.note_begun(function, len(taken), new_bytes)
        return batch[len(taken) :]

    def _warm(self, function: FunctionSandboxes, shared: bool) -> Sandbox | None:
        while True:
            candidates = [each for each in function.shared if each.room()] if shared else function.idle[-1:]
            if not candidates:
                return None
            sandbox = max(candidates, key=lambda each: (each.room(), -len(each.occupancy.running)))
            if sandbox not in function.busy:
                self._read(function, sandbox)  # it may have died while idle
            if not sandbox.is_dead:
                return sandbox if shared else function.idle.pop()

    def _new(self, function: FunctionSandboxes, shared: bool) -> Sandbox:
        self._make_way(function)
        if function.template and function.template.own.is_gone():
            function.template = None
        template = function.template
        with ExitStack() as on_failure:
            pairs = [[*map(on_failure.enter_context, socket.socketpair())] for _ in range(2 if template else 3)]
            ours, theirs = zip(*pairs, strict=True)
            meter = Meter(function.profile, shared, function.start_bytes)
            sandbox = Sandbox(Pipe(ours[0]), self._database.attach(ours[1]), meter, shared=shared)
            on_failure.pop_all()
        if template:
            template.children.add(sandbox)
            sandbox.imported_at, meter.loaded = template.imported_at, template.loaded_bytes
        else:
            sandbox.send(function.function.source, function.function.spec.version_id)
            sandbox.control = ours[2]
        sandbox.send("serve", shared)
        self._pipes.add(sandbox.pipe, (function, sandbox))
        self._capacity.sandboxes += 1
        if shared:
            function.shared.append(sandbox)
        self._forker.add(self._fork, sandbox, template, theirs)
        return sandbox

    def _make_way(self, function: FunctionSandboxes) -> None:
        """Only a shortage evicts, so any number of functions can stay warm together."""
        need = function.start_bytes + function.profile.next_bytes
        if self._capacity.spare_bytes >= need and not self._capacity.is_at_most_sandboxes:
            return
        idle = [(each, sandbox) for each in self._functions.values() for sandbox in each.unused()]
        at_most = self._capacity.is_at_most_sandboxes
        for other, sandbox in sorted(idle, key=lambda pair: pair[1].used_at):
            if self._capacity.spare_bytes >= need and not at_most:
                return
            self._kill(other, sandbox)
            self._capacity.spare_bytes += other.start_bytes + sandbox.meter.allocated
            at_most = False

    def _fork(self, sandbox: Sandbox, template: Template | None, ends: tuple[socket.socket, ...]) -> None:
        """On the forker's thread. If it fails, the closed pipe tells the watcher."""
        try:
            parent, pid = (template.own, template.own.fork(ends)) if template else self._sandboxes.fork(ends)
            with self._lock:
                if sandbox.parent is None:  # or it has become a template already, and named its first sandbox
                    sandbox.parent, sandbox.pid = parent, pid
        except OSError as error:
            sandbox.failure = watch.not_started(error)
        finally:
            for end in ends:
                end.close()

    # ---- watching

    def _watch(self) -> None:
        while True:
            with log_and_continue("watch the sandboxes"):
                self._watch_once()

    def _watch_once(self) -> None:
        now = time.monotonic()
        wake_at = min(self._looked_at + _LOOK_SECONDS, self._sampler.due_at(now))
        ready = self._pipes.wait(wake_at - now)
        with self._locked():
            for function, sandbox in ready:
                if not sandbox.is_dead:
                    self._read(function, sandbox)
                    self._finish_sending(sandbox)
            if (now := time.monotonic()) >= wake_at:
                with log_and_continue("measure the sandboxes"):  # it opens files, and timeouts must not depend on that
                    self._sampler.sample(now)
                    for function in self._functions.values():
                        self._serve_waiting(function)
            if now >= self._looked_at + _LOOK_SECONDS:
                self._look(now)
            may_have_room, self._may_have_room = self._may_have_room or now >= wake_at, False
        if may_have_room:
            self.on_room()

    def _finish_sending(self, sandbox: Sandbox) -> None:
        if not sandbox.is_dead:
            self._pipes.finish_sending(sandbox.pipe)

    def _read(self, function: FunctionSandboxes, sandbox: Sandbox) -> None:
        try:
            for message in sandbox.pipe.receive():
                self._hear(function, sandbox, message)
        except Exception:
            logger.exception("A sandbox of %s sent a message that makes no sense", function.function.spec.name)
            sandbox.pipe.is_closed = True
        if sandbox.pipe.is_closed or sandbox.failure:
            self._kill(function, sandbox, died=True)

    def _hear(self, function: FunctionSandboxes, sandbox: Sandbox, message: tuple[Any, ...]) -> None:
        self._may_have_room |= message[0] not in ("hint", "returned")
        match message:
            case ("hint", name, version):
                self._afterwards.append(partial(self.on_hint, name, version))
            case ("returned", token):
                sandbox.occupancy.running[token].spared_until = time.monotonic() + watch.FINISH_SECONDS
            case ("done", token, terminated, left_over):
                self._end(sandbox.occupancy.release(token, terminated, left_over), None)
                if not sandbox.is_dead and not function.take_back(sandbox, terminated, left_over):
                    self._kill(function, sandbox)
            case ("loaded", *details):
                if not sandbox.is_dead:
                    self._note_loaded(function, sandbox, *details)
            case ("unloadable", reason):
                sandbox.failure = watch.unloadable(reason)
            case _:
                sandbox.occupancy.hear(message)

    def _note_loaded(
        self, function: FunctionSandboxes, sandbox: Sandbox, pids: tuple[int, int], unshareable: str, *sizes: int
    ) -> None:
        if unshareable and not function.unshareable:
            note = "Each sandbox imports %s for itself, because its import %s."
            self._afterwards.append(partial(logger.info, note, function.function.spec.name, unshareable))
        function.note_loaded(sandbox, self._sandboxes.server, pids, unshareable, sizes)

    def _look(self, now: float) -> None:
        self._looked_at = now
        for function in self._functions.values():
            for sandbox in {*function.busy, *function.shared}:
                faults = sandbox.faults(now)
                if (cause := sandbox.reason_to_kill(now)) or sandbox.occupancy.must_die(faults):
                    self._kill(function, sandbox, faults, cause)
                self._finish_sending(sandbox)
            for sandbox in function.idle_too_long(now, is_short_of_memory=self._capacity.spare_bytes < 0):
                self._kill(function, sandbox)
            for template in function.take_spent_templates(now):
                self._forker.add(template.end)

    # ---- killing

    def _kill(
        self,
        function: FunctionSandboxes,
        sandbox: Sandbox,
        faults: dict[Running, Outcome] | None = None,
        cause: Outcome | None = None,
        *,
        died: bool = False,
    ) -> None:
        """With all that it started. Its invocations keep their leases until it is known to be dead."""
        if sandbox.is_dead:
            return
        sandbox.is_dead = True
        if sandbox.pid:
            forking.kill_group(sandbox.pid)
        self._pipes.remove(sandbox.pipe)
        self._capacity.sandboxes -= 1
        function.remove(sandbox)
        self._forker.add(self._reap, function, sandbox, faults or {}, cause, died)

    def _reap(
        self,
        function: FunctionSandboxes,
        sandbox: Sandbox,
        faults: dict[Running, Outcome],
        cause: Outcome | None,
        died: bool,
    ) -> None:
        """On the forker's thread, and so after the fork."""
        code = sandbox.parent.kill(sandbox.pid) if sandbox.parent and sandbox.pid else None
        sandbox.channel.close()
        with self._locked():
            self._read(function, sandbox)
            sandbox.close()
            for template in function.templates:
                template.children.discard(sandbox)
            if died:
                had_company = not sandbox.shared and function.invocations - len(function.waiting) > 1
                cause = sandbox.failure or self._deaths.cause(sandbox, code, had_company=had_company)
            for running, outcome in sandbox.occupancy.outcomes(faults, cause).items():
                self._end(running, outcome)
        self.on_room()

    def _end(self, running: Running, outcome: Outcome | None) -> None:
        self._afterwards.append(partial(self.on_end, running, outcome))
