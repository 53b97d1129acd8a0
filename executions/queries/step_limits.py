"""How much of each limit on steps is in use, and who waits for it.

Someone limited to some functions sees the limits that those have used, and counts only their steps.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from heapq import nlargest
from uuid import UUID

from executions.database import clock, sql
from executions.engine.step_limits.queues import OWNER_STATUS, QUEUES, TURNS
from executions.models import Execution, Operation
from executions.models.step_limit import StepLimit, Turn

MOST_AHEAD = 10_000
LONGEST_QUEUES = 10


@dataclass
class Counts:
    running: int = 0
    waiting: int = 0
    waiting_since: datetime | None = None

    def add(self, state: str, count: int, arrived_at: float) -> None:
        if state == "RUNNING":
            self.running += count
        else:
            since = datetime.fromtimestamp(arrived_at, UTC)
            self.waiting, self.waiting_since = self.waiting + count, min(since, self.waiting_since or since)


@dataclass
class Use:
    limit: StepLimit
    functions: list[str]
    total: Counts = field(default_factory=Counts)
    queues: dict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))
    begun: int | None = None  # in the rate's window that ends now; unknown to someone who sees only some functions


def _of_functions(functions: Collection[str] | None) -> tuple[str, list[str]]:
    if functions is None:
        return "TRUE", []
    marks = ", ".join(["%s"] * len(functions)) or "NULL"
    return f"(SELECT function FROM {Execution._meta.db_table} WHERE id = t.execution_id) IN ({marks})", [*functions]


def in_use(functions: Collection[str] | None, name: str | None = None) -> list[Use]:
    uses = {}
    for limit in StepLimit.objects.filter(**{} if name is None else {"name": name}).order_by("name"):
        theirs = [function for function in limit.functions or () if functions is None or function in functions]
        if theirs or functions is None:
            uses[limit.name] = Use(limit, theirs)
    if not uses:
        return []
    visible, names = _of_functions(functions)
    statement = f"""SELECT q.name, t.queue, t.state, COUNT(*), MIN(t.arrived_at)
        FROM {QUEUES} q JOIN {TURNS} t ON t.queue = q.id
        WHERE t.state IN ('WAITING', 'CALLED', 'RUNNING') AND {OWNER_STATUS} <> 'gone' AND {visible}
        GROUP BY q.name, t.queue, t.state"""
    for limit_name, queue, *counted in sql.run(statement, names):
        if use := uses.get(limit_name):
            use.total.add(*counted)
            use.queues[queue].add(*counted)
    for use in uses.values():
        if functions is None and use.limit.in_force.rate:
            use.begun = _begun(use.limit)
    return list(uses.values())


def _begun(limit: StepLimit) -> int:
    statement = f"""SELECT COUNT(*) FROM {QUEUES} q JOIN {TURNS} t ON t.queue = q.id
        WHERE q.name = %s AND (t.counted_at > %s OR t.state = 'RUNNING' AND t.counted_at IS NULL)"""
    return sql.run(statement, [limit.name, clock.now().timestamp() - limit.in_force.per])[0][0]


@dataclass(frozen=True)
class Line:
    """The steps that wait for a limit, or for one key's share of it."""

    id: str
    limit: str
    key: str  # from a payload
    counts: Counts
    first: Execution
    step: Operation


def longest_lines(uses: list[Use], functions: Collection[str] | None) -> list[Line]:
    waited_for = ((use, queue, counts) for use in uses for queue, counts in use.queues.items() if counts.waiting)
    lines = []
    for use, queue, counts in nlargest(LONGEST_QUEUES, waited_for, key=lambda entry: entry[2].waiting):
        first = _in_order(queue, "CALLED", functions, 1) or _in_order(queue, "WAITING", functions, 1)
        for execution_id, operation_id in first:
            steps = Operation.objects.filter(execution_id=execution_id, id=operation_id).defer("result", "error")
            for step in steps.select_related("execution"):
                lines.append(Line(queue, use.limit.name, step.option("limit_key") or "", counts, step.execution, step))
    return lines


def _in_order(queue: str, state: str, functions: Collection[str] | None, most: int) -> list[tuple[UUID, str]]:
    visible, names = _of_functions(functions)
    statement = f"""SELECT t.execution_id, t.operation_id FROM {TURNS} t
        WHERE t.queue = %s AND t.state = %s AND {OWNER_STATUS} = 'active' AND {visible}
        ORDER BY t.priority DESC, t.arrived_at, t.id LIMIT %s"""
    return [(UUID(str(row[0])), row[1]) for row in sql.run(statement, [queue, state, *names, most])]


def ahead_of(execution: Execution, steps: Collection[Operation], functions: Collection[str] | None) -> dict[str, int]:
    """How many wait before each of these steps, up to MOST_AHEAD. One that is not in a line just now is left out."""
    waiting = Turn.objects.filter(
        execution_id=execution.id, operation_id__in=[step.id for step in steps], state="WAITING"
    )
    by_queue = defaultdict(list)
    for queue, operation_id in waiting.values_list("queue", "operation_id") if execution.status != "PAUSED" else ():
        by_queue[queue].append(operation_id)
    ahead: dict[str, int] = {}
    for queue, operation_ids in by_queue.items():
        line = {step: number for number, step in enumerate(_in_order(queue, "WAITING", functions, MOST_AHEAD))}
        ahead |= {operation_id: line.get((execution.id, operation_id), len(line)) for operation_id in operation_ids}
    return ahead
