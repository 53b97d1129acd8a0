from argparse import ArgumentParser
from typing import Any

from django.template.defaultfilters import filesizeformat
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from executions.auth.principal import COMMAND_LINE
from executions.management.base import ProductCommand
from executions.queries.retention import PurgePreview
from executions.retention import purge
from executions.services import retention


class Command(ProductCommand):
    help = "Delete the executions and idempotency keys that are past retention. It is safe to interrupt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="show what would go, and delete nothing")

    def handle(self, *_: Any, dry_run: bool, **options: Any) -> None:
        preview = retention.preview_purge(COMMAND_LINE)
        if not preview.executions and not preview.keys:
            self.stdout.write("Nothing is past retention.")
            return
        if preview.functions:
            self.stdout.write(_table(preview))
        if dry_run:
            self.stdout.write(f"Would delete {_counted(preview.executions, preview.keys)}.")
            return
        requested = retention.request_purge(COMMAND_LINE, shown=preview)
        total, console = requested.executions + requested.keys, Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        try:
            with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
                task = bar.add_task("Purging", total=total)
                for batch, _removed in enumerate(purge.carry_out(requested)):
                    if batch % 10 == 0:  # counted, because schedulers purge the same rows
                        bar.update(task, completed=total - purge.remaining(requested))
                bar.update(task, completed=total)
        except KeyboardInterrupt:
            self.stderr.write("Interrupted. The scheduler, or this command, will do the rest.")
            raise SystemExit(130) from None
        self.stdout.write(f"Deleted {_counted(requested.executions, requested.keys)}.")


def _table(preview: PurgePreview) -> str:
    numbers = (Column(heading, justify="right") for heading in ("Executions", "Payloads"))
    table = Table(Column("Function", overflow="fold"), *numbers, box=None, pad_edge=False)
    for row in preview.functions:
        table.add_row(row.function, f"{row.executions:,}", filesizeformat(row.bytes).replace("\xa0", " "))
    with (console := Console()).capture() as captured:
        console.print(table)
    return captured.get()


def _counted(executions: int, keys: int) -> str:
    return f"{executions:,} execution{'s' * (executions != 1)} and {keys:,} idempotency key{'s' * (keys != 1)}"
