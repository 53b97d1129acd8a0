"""What one execution should do, in as few words as possible. It shares no code with the engine."""

from dataclasses import dataclass, field

ENDED = ("SUCCEEDED", "FAILED", "TIMED_OUT", "STOPPED")
MOST_CRASHES = MOST_LOST_WORKERS = 5


@dataclass
class Op:
    kind: str
    branch: str
    status: str = "STARTED"
    due: int | None = None
    result: str | None = None


@dataclass
class Model:
    """`status` is Lambda's word. Time is in seconds from the start."""

    timeout: int
    now: int = 0
    status: str = "RUNNING"
    ready: bool = True  # it needs an invocation
    invoked: bool = False
    outlived: bool = False  # it ended under the invocation in progress
    crashes: int = 0
    lost_workers: int = 0
    ops: dict[str, Op] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)  # the steps that this invocation has begun and not reported
    unused: set[str] = field(default_factory=set)  # branches with something that this invocation has not acted on

    def __post_init__(self):
        self.deadline = self.timeout

    @property
    def ended(self):
        return self.status in ENDED

    @property
    def claimable(self):
        return self.status == "RUNNING" and self.ready and not self.invoked

    def waiting(self, *kinds):
        return [name for name, op in self.ops.items() if op.status == "STARTED" and op.kind in kinds]

    def free(self, branch):
        """A branch is a sequence: it does one thing at a time."""
        return all(op.status != "STARTED" for op in self.ops.values() if op.branch == branch)

    def progress(self):
        self.crashes = self.lost_workers = 0

    def claim(self):
        self.invoked, self.ready, self.unused, self.running = True, False, set(), set(self.waiting("STEP"))

    def begin(self, name, kind, branch, seconds):
        self.ops[name] = Op(kind, branch, due=self.now + seconds if seconds else None)
        if kind != "STEP":
            self.progress()
        if kind == "WAIT":
            self.unused.discard(branch)

    def report(self, name, result):
        op = self.ops[name]
        op.status, op.result = "SUCCEEDED", result
        self.progress()
        self.running.remove(name)
        self.unused.discard(op.branch)

    def complete(self, name, status, result=None):
        op = self.ops[name]
        op.status, op.result = status, result
        self.unused.add(op.branch)
        self.ready = self.ready or not self.invoked or self.outlived

    def finish(self, how):
        outlived, self.invoked, self.outlived, self.running = self.outlived, False, False, set()
        if self.status == "PAUSING":
            self.status = "PAUSED"
        if self.ended:
            return
        if outlived or how == "INTERRUPTED" or (how == "PENDING" and self.unused):
            self.ready = True
        elif how == "PENDING" and self.waiting("WAIT", "CALLBACK"):
            self.progress()
        elif how == "LOST":
            self.lost_workers += 1
            self.ready = True
            if self.lost_workers == MOST_LOST_WORKERS:
                self.end("FAILED")
        elif how in ("PENDING", "CRASHED"):
            self.crashes += 1
            self.ready = True
            if self.crashes == MOST_CRASHES:
                self.end("FAILED")
        else:
            self.end(how)

    def end(self, status):
        self.status, self.ready, self.outlived = status, False, self.invoked

    def pass_time(self, seconds):
        self.now += seconds
        if self.ended:
            return
        for name in self.waiting("WAIT", "CALLBACK"):
            op = self.ops[name]
            if op.due and op.due <= min(self.now, self.deadline):
                self.complete(name, "SUCCEEDED" if op.kind == "WAIT" else "TIMED_OUT")
        if self.deadline <= self.now:
            self.end("TIMED_OUT")

    def retry(self, callback_seconds):
        self.status, self.ready = "RUNNING", True
        self.progress()
        self.deadline = self.now + self.timeout
        last_of_branch = {op.branch: name for name, op in self.ops.items()}
        for name in last_of_branch.values():
            op = self.ops[name]
            if op.kind == "STEP" and op.status == "STARTED" and name not in self.running:
                del self.ops[name]
            elif op.kind == "CALLBACK" and op.status != "SUCCEEDED":
                op.status, op.due = "STARTED", self.now + callback_seconds
        self.pass_time(0)
