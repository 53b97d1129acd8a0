"""How much processor time and memory a sandbox is asking for, and what to expect of a function's next invocation.

Processor time is measured as demand, in cores: a sandbox that is waiting for a core counts as one that has it. So the
figures mean the same on an idle machine as on one that other programs keep busy.
"""

from collections.abc import Callable
from dataclasses import dataclass

from executions import limits
from executions.worker import usage

# A brief invocation spends most of its time waiting for its checkpoints, and the more wait, the more share a commit.
BRIEF = 1 / 6
SOONEST_SAMPLE_SECONDS, LATEST_SAMPLE_SECONDS = 0.01, 0.2
FORK_BYTES = 8 * limits.MB  # the pages that a fork copies as it runs, and what a small handler allocates
_COMPUTING_SECONDS = 0.1  # of processor time; an invocation that uses less is brief
_SMALL_BYTES = 4 * limits.MB
# A step may allocate only after it has waited. So until an invocation has ended, this much is kept for each of the
# first few, for a while.
_UNKNOWN_BYTES, _FIRST_FEW, _UNKNOWN_SECONDS = 64 * limits.MB, 8, 10


@dataclass
class Profile:
    """A function's recent invocations on this worker."""

    computing: float | None = None  # the share of their time in which they wanted a core; None until one has ended
    seconds: float = 0
    peak_bytes: int | None = None  # the most that one added to its sandbox; None until one has been seen
    shared_bytes: int = limits.MB  # for each invocation in a shared sandbox
    sandboxes: int = 0  # isolated ones, ever

    @property
    def cores(self) -> float:
        """For one that is about to begin."""
        return 1 if self.computing is None else max(BRIEF, self.computing)

    @property
    def next_bytes(self) -> int:
        """What one that is about to begin is expected to allocate."""
        return self.bytes_beyond(0, is_early=self.sandboxes < _FIRST_FEW)

    def bytes_beyond(self, allocated: int, *, is_early: bool) -> int:
        is_unknown = self.peak_bytes is None or (is_early and self.computing is None)
        return max(0, max(self.peak_bytes or 0, _UNKNOWN_BYTES * is_unknown) - allocated - _SMALL_BYTES)


class Meter:
    """For one sandbox."""

    def __init__(self, profile: Profile, shared: bool, start_bytes: int) -> None:
        self._profile, self._shared = profile, shared
        self.cores = 0.0
        self.resident = self.allocated = self.loaded = 0  # bytes: in all, since the import, and by then
        self.sample_at = 0.0
        self._start_bytes = start_bytes  # until it has started, the machine's figures do not include these
        self._cpu = self._cpu_at_first = self._computing = self._elsewhere = 0.0
        self._began_at = self._sampled_at = self._changed_at = 0.0
        self._is_asleep = False
        self._most_running = self._peak = self._expected = 0
        profile.sandboxes += not shared
        self._number = profile.sandboxes

    @property
    def unallocated_bytes(self) -> int:
        """What it is expected to take, and has not taken yet."""
        if self._shared:
            return self._start_bytes
        is_early = self._number <= _FIRST_FEW and self._sampled_at - self._began_at < _UNKNOWN_SECONDS
        return self._start_bytes + self._profile.bytes_beyond(self.allocated, is_early=is_early)

    def begin(self, pid: int | None, now: float) -> None:
        self.cores = 1 if self._shared else self._profile.cores
        self._cpu = self._cpu_at_first = usage.cpu_seconds(pid) if pid else 0
        self._began_at = self._sampled_at = self._changed_at = now
        self._computing = self._elsewhere = self._peak = 0
        self._is_asleep, self._expected = False, self._profile.peak_bytes or 0
        self.sample_at = now + SOONEST_SAMPLE_SECONDS

    def sample(
        self, pid: int, now: float, running: int, is_writing: Callable[[], bool], subprocesses: list[int]
    ) -> None:
        cpu, elapsed = usage.cpu_seconds(pid), now - self._sampled_at
        used, self._cpu, self._sampled_at = max(0, cpu - self._cpu), cpu, now
        writing = runnable = False
        if used or not self._is_asleep:
            self._measure_memory(pid, running)
            # Before and after, because it may begin or end a write while its threads are being looked at.
            writing = is_writing()
            if self._shared or not usage.IS_LINUX:  # it has too many threads to ask, or the system does not say
                runnable = used > elapsed / (4 if self._shared else 20)
            else:
                runnable = not writing and usage.is_runnable(pid)
            writing = writing or is_writing()
        elsewhere = any(map(usage.is_runnable, subprocesses))
        self._computing += elapsed if runnable or elsewhere else used
        self._elsewhere += elapsed if elsewhere else 0  # a subprocess's own time is gone once it has ended
        if (asleep := not (runnable or writing or elsewhere)) != self._is_asleep:
            self._is_asleep, self._changed_at = asleep, now
        if elsewhere or (runnable and (self._shared or cpu - self._cpu_at_first > _COMPUTING_SECONDS / 2)):
            self.cores = max(1, used / max(elapsed, LATEST_SAMPLE_SECONDS))
        elif not asleep:
            self.cores = self._profile.cores
        else:
            self.cores = max(used / max(elapsed, SOONEST_SAMPLE_SECONDS), self._still_to_compute(now))
            self._note_started()
        self.sample_at = now + min(max((now - self._changed_at) / 2, SOONEST_SAMPLE_SECONDS), LATEST_SAMPLE_SECONDS)

    def end(self, pid: int, now: float, left_over: int) -> None:
        """An isolated sandbox's invocation has ended."""
        profile, seconds = self._profile, now - self._began_at
        cpu = usage.cpu_seconds(pid)
        computing = self._computing + cpu - self._cpu
        is_brief = cpu - self._cpu_at_first + self._elsewhere < _COMPUTING_SECONDS
        share = 0 if is_brief else min(1, computing / seconds)
        profile.computing = share if profile.computing is None else (profile.computing + share) / 2
        profile.seconds = (profile.seconds + seconds) / 2
        profile.peak_bytes = max(self._peak, int((profile.peak_bytes or 0) * 0.95))
        self.allocated, self._start_bytes = min(self.allocated, left_over), 0

    def note_out_of_memory(self, most_bytes: int) -> None:
        """It wanted more than it had, and more than was kept for it."""
        wanted = min(2 * max(self.allocated, self._expected, _UNKNOWN_BYTES // 2), most_bytes)
        self._profile.peak_bytes = max(self._profile.peak_bytes or 0, wanted)

    def _still_to_compute(self, now: float) -> float:
        """A function that waits and then computes must not look idle while it waits."""
        is_typical = now - self._began_at < 2 * self._profile.seconds
        return (self._profile.computing or 0) if is_typical and not self._shared else 0

    def _measure_memory(self, pid: int, running: int) -> None:
        self.resident, private = usage.memory(pid)
        if not self.loaded:
            return
        self.allocated = max(0, private - self.loaded)
        if self._shared:
            self._most_running = max(self._most_running, running, 1)
            self._profile.shared_bytes = max(self.allocated // self._most_running, limits.MB // 8)
            self._start_bytes = 0
        else:
            self._peak = max(self._peak, self.allocated)
            if self._profile.peak_bytes is not None or self._peak > _UNKNOWN_BYTES:
                self._profile.peak_bytes = max(self._profile.peak_bytes or 0, self._peak)

    def _note_started(self) -> None:
        if self.loaded and not self._shared:
            self._start_bytes = 0
            self._profile.peak_bytes = max(self._profile.peak_bytes or 0, self._peak)
