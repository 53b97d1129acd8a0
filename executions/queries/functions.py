"""The catalog, with what each version still has to do. `names` is what the caller may see; None for all."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from executions.database import clock
from executions.errors import NotFound
from executions.models import ENDED, Execution, Function, FunctionVersion, Process, Status
from executions.queries import statistics

LIVE = sorted(set(Status.values) - ENDED)


@dataclass(frozen=True)
class VersionUse:
    row: FunctionVersion
    newest: bool  # unqualified starts go to it
    live: int  # executions that have not ended
    workers: int  # live ones that have its code

    @property
    def removable(self) -> bool:
        """No execution runs on its code, and no start would unless it named this very version."""
        return not (self.newest or self.live or self.row.aliases)


@dataclass(frozen=True)
class FunctionUse:
    function: Function
    versions: list[VersionUse]  # newest first
    summary: statistics.Summary

    @property
    def newest(self) -> FunctionVersion:
        return self.versions[0].row

    @property
    def live(self) -> int:
        return sum(version.live for version in self.versions)

    def version_named(self, text: str) -> str:
        """The version that a number or an alias means. Empty text stays empty, and means every version."""
        if not (text := text.strip()):
            return ""
        for row in (version.row for version in self.versions):
            if text.upper().removeprefix("V") == row.version or text in row.aliases:
                return row.version
        raise NotFound(f"Function {self.function.name!r} has no version or alias {text[:40]!r}.")


def catalog(names: Collection[str] | None) -> dict[str, list[FunctionVersion]]:
    """By name. Versions are in the order of `engine.functions.versions`."""
    rows = FunctionVersion.objects.select_related("function")
    found = defaultdict(list)
    for row in rows if names is None else rows.filter(function__in=names):
        found[row.function_id].append(row)
    return {
        name: sorted(found[name], key=lambda row: (row.deployed, row.rank), reverse=True)
        for name in sorted(found, key=str.lower)
    }


def in_use(names: Collection[str] | None, period: str) -> list[FunctionUse]:
    executions = Execution.objects.all() if names is None else Execution.objects.filter(function__in=names)
    live = count_by_version(executions.filter(status__in=LIVE))
    loaded = [set(version_ids) for version_ids in Process.objects.live(clock.now()).values_list("functions", flat=True)]
    summaries = statistics.by_function(names, period)

    def use(row: FunctionVersion, newest: bool) -> VersionUse:
        workers = sum(str(row) in version_ids for version_ids in loaded)
        return VersionUse(row, newest, live.get((row.function_id, row.version), 0), workers)

    return [
        FunctionUse(
            rows[0].function, [use(row, row is rows[0]) for row in rows], summaries.get(name, statistics.Summary())
        )
        for name, rows in catalog(names).items()
    ]


def count_by_version(rows: QuerySet[Execution]) -> dict[tuple[str, str], int]:
    sizes = rows.values_list("function", "version").annotate(size=Count("*"))
    return {(function, version): size for function, version, size in sizes}
