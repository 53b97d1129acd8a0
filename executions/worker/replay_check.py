"""The replay check: would this code break an execution that is already recorded?"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import Count

from executions.database import clock
from executions.engine import store
from executions.errors import Invalid, NotFound
from executions.functions import remote, sources
from executions.functions.registry import Registered, VersionId
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.models import Execution, Status
from executions.retention import export
from executions.retention.export import Exported
from executions.tracing import scopes


@dataclass(frozen=True)
class Selection:
    """Which executions to replay, and on which code."""

    function: str = ""
    onto: str = ""  # a version or alias to replay every execution on; otherwise each on its own
    files: Sequence[Path] = ()  # exports; without any, the database
    skip_succeeded: bool = False


@dataclass(frozen=True)
class Break:
    execution: str
    status: str
    recorded: str
    asked: str


@dataclass
class Findings:
    """For one version of one function."""

    version_id: VersionId
    replayed: int = 0
    breaks: list[Break] = field(default_factory=list)
    unnamed: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # places with no digest, by kind
    skipped: str = ""


def check(source: sources.Source, selection: Selection, done: set[VersionId]) -> list[Findings]:
    """Loads users' code into this process, so each source gets a process of its own."""
    return [
        _check_function(function, selection)
        for function in sources.load(source)
        if function.spec.version_id not in done and function.spec.durable and _is_selected(function, selection)
    ]


def _is_selected(function: Registered, selection: Selection) -> bool:
    spec = function.spec
    return selection.function in ("", spec.name) and selection.onto in ("", spec.version, *spec.aliases)


def _check_function(function: Registered, selection: Selection) -> Findings:
    findings = Findings(function.spec.version_id)
    if isinstance(function.handler, remote.Remote):
        findings.skipped = "its handler is remote, and cannot be replayed without running"
        return findings
    for record in _records(*function.spec.version_id, selection):
        execution = record.execution
        execution.invoked_at, execution.version = clock.estimate(), function.spec.version
        context = LambdaContext(execution, record.started)
        with scopes.replay_check():
            outcome = driver.replay(function.handler, execution, record.operations, record.input, context)
            if not outcome.is_mismatch:
                outcome = driver.check_undos(function.handler, execution, record.operations, record.input, context)
        findings.replayed += 1
        if outcome.error and outcome.is_mismatch:
            difference = json.loads(outcome.error["ErrorData"])
            label = f"{execution.name} ({execution.id})" if execution.name != str(execution.id) else execution.name
            findings.breaks.append(Break(label, execution.status, difference["recorded"], difference["asked"]))
        for operation in record.operations:
            if not (operation.name or operation.discarded or operation.option("digest")):
                findings.unnamed[operation.sub_type or operation.type].add(_place(operation.path))
    findings.unnamed = dict(findings.unnamed)
    return findings


def _place(path: str) -> str:
    """Such as 3.*.1: the first operation of any branch of the third."""
    return ".".join("*" if segment.startswith("~") else segment for segment in path.split("/")[1:])


def _records(name: str, version: str, selection: Selection) -> Iterator[Exported]:
    if selection.files:
        for record in map(read, selection.files):
            execution = record.execution
            on_this = execution.function == name and (selection.onto or execution.version == version)
            if on_this and not (selection.skip_succeeded and execution.status == Status.SUCCEEDED):
                yield record
        return
    rows = Execution.objects.retained(clock.now()).filter(function=name, durable=True).order_by("id")
    rows = rows if selection.onto else rows.filter(version=version)
    for execution in (rows.exclude(status=Status.SUCCEEDED) if selection.skip_succeeded else rows).iterator():
        with suppress(NotFound):  # purged meanwhile
            started = store.first_event(execution)
            yield Exported(execution, store.operations(execution, store.ALL), started.payload or "", started)


def read(path: Path) -> Exported:
    try:
        return export.read(path.read_bytes(), str(path))
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None


def without_code(selection: Selection, checked: set[VersionId]) -> Counter[VersionId]:
    """Executions that this code has no version for: from the database, the unfinished ones of its functions."""
    if selection.files:
        version_ids = [(record.execution.function, record.execution.version) for record in map(read, selection.files)]
        found = Counter(version_id for version_id in version_ids if selection.function in ("", version_id[0]))
    else:
        live = Execution.objects.filter(ended_at=None, durable=True, function__in={name for name, _ in checked})
        counted = live.values_list("function", "version").annotate(Count("id")).order_by()
        found = Counter({(name, version): count for name, version, count in counted})
    return Counter(
        {version_id: count for version_id, count in found.items() if version_id not in checked and not selection.onto}
    )
