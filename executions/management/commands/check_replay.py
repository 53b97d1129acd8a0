import multiprocessing
from argparse import ArgumentParser
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import connections

from executions.engine import functions
from executions.functions.registry import VersionId
from executions.functions.sources import Source
from executions.management.base import ProductCommand, add_source_arguments, sources_of
from executions.worker import replay_check
from executions.worker.replay_check import Break, Findings, Selection


class Command(ProductCommand):
    help = (
        "Replay stored executions against this code, and exit 1 if one would break. No step's body runs and nothing "
        "is written, but code outside steps does run."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "function",
            nargs="?",
            default="",
            metavar="FUNCTION",
            help="only this function; as NAME:VERSION, all its executions are replayed on that version",
        )
        parser.add_argument(
            "--file",
            action="append",
            default=[],
            type=Path,
            help="an exported execution, or a folder of them, to replay instead of the database's; may be repeated",
        )
        parser.add_argument("--skip-succeeded", action="store_true", help="leave out executions that have succeeded")
        add_source_arguments(parser)

    def handle(self, **options: Any) -> None:
        name, onto = functions.split(options["function"]) if options["function"] else ("", "")
        selection = Selection(name, onto, _files(options["file"]), options["skip_succeeded"])
        found: dict[VersionId, Findings] = {}
        for source in sources_of(options):
            found |= {findings.version_id: findings for findings in _check_apart(source, selection, set(found))}
        if not found:
            what = f"no durable function {options['function']!r}" if name else "no durable functions"
            raise CommandError(f"The code has {what}. Name it with --functions or --template.", returncode=2)

        self.stdout.write("No step's body runs and nothing is written; code outside steps does run.")
        for findings in found.values():
            self._report(findings)
        stranded = replay_check.without_code(selection, set(found))
        for (function, version), count in sorted(stranded.items()):
            self.stdout.write(f"\n{function}:{version}: this code lacks that version, which {count:,} executions need")
        broken = sum(len(findings.breaks) for findings in found.values()) + stranded.total()
        self.stdout.write(f"\n{sum(f.replayed for f in found.values()):,} replayed, {broken:,} would break")
        if broken:
            raise SystemExit(1)

    def _report(self, findings: Findings) -> None:
        summary = f"{findings.replayed:,} replayed, {len(findings.breaks):,} would break"
        self._say(
            f"\n{':'.join(findings.version_id)}: {f'skipped: {findings.skipped}' if findings.skipped else summary}"
        )
        alike: dict[VersionId, list[Break]] = defaultdict(list)
        for broken in findings.breaks:
            alike[broken.recorded, broken.asked].append(broken)
        for (recorded, asked), group in alike.items():
            self._say(f"  recorded:      {recorded}\n  code asks for: {asked}")
            for broken in group:
                self._say(f"    {broken.status:<9} {broken.execution}")
        for kind, places in sorted(findings.unnamed.items()):
            listed = ", ".join(sorted(places, key=lambda place: (len(place), place))[:20])
            more = f" and {len(places) - 20:,} more" if len(places) > 20 else ""
            self._say(f"  unnamed {kind} at position {listed}{more}: replay cannot tell these apart; give each a name")

    def _say(self, text: str) -> None:
        self.stdout.write(text.encode(errors="backslashreplace").decode())


def _files(paths: list[Path]) -> list[Path]:
    files = [file for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    if paths and not files:
        raise CommandError(f"There is no .json file in {paths[0]}.", returncode=2)
    return [file.resolve() for file in files]


def _check_apart(source: Source, selection: Selection, done: set[VersionId]) -> list[Findings]:
    connections.close_all()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(replay_check.check, source, selection, done).result()
        except BrokenProcessPool:
            raise CommandError(f"The process died while it replayed {source}.") from None
