import time
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from executions.auth import audit
from executions.auth.principal import COMMAND_LINE
from executions.database import sql
from executions.encryption import conversion, keyring
from executions.management.base import ProductCommand
from executions.models import encryption
from executions.retention.erase import empty_write_ahead_log
from executions.server import startup

_LONGEST_REST_SECONDS = 0.2


class Command(ProductCommand):
    help = "Encrypt existing rows with the first encryption key. It is safe to interrupt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="count the rows that are left, and convert none")

    def prepare(self, options: dict[str, Any]) -> None:
        if options["dry_run"]:  # an ordinary start-up would turn encryption on, which cannot be undone
            startup.prepare(check_key=False)
            keyring.check()
        else:
            super().prepare(options)

    def handle(self, *_: Any, dry_run: bool, **options: Any) -> None:
        if not encryption.keys():
            raise CommandError(f"Set {encryption.VARIABLE} first. Make a key with: openssl rand -base64 32 | tr +/ -_")
        first = encryption.first_id()
        if dry_run:
            left = sum(table.count() for table in conversion.every_table())
            self.stdout.write(f"Would encrypt {_rows(left)} with the encryption key {first}.")
            return
        try:
            retiring, converted = keyring.begin_retiring(), self._convert()
            while not keyring.finish_retiring(retiring):
                converted += self._convert()
        except KeyboardInterrupt:
            self.stderr.write("Interrupted. Keep every encryption key, and run this again to do the rest.")
            raise SystemExit(130) from None
        if converted or retiring:
            audit.record(COMMAND_LINE, "encrypt", rows=converted, encryption_key=first, retired=retiring)
            empty_write_ahead_log()
        self.stdout.write(f"Encrypted {_rows(converted)}. Every row is now under the encryption key {first}.")
        needed = keyring.needed()
        for position, key_id in enumerate(encryption.keys(), 1):
            if key_id not in needed:
                self.stdout.write(
                    f"You may drop the encryption key {key_id}, number {position} in {encryption.VARIABLE}. "
                    "Keep a copy for as long as you keep backups that were made with it."
                )

    def _convert(self) -> int:
        tables, converted, console = conversion.every_table(), 0, Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            task = bar.add_task("Counting", total=None)
            left = {table: count for table in tables if (count := table.count())}
            bar.update(task, description="Encrypting", total=sum(left.values()))
            for table in left:
                began = time.monotonic()
                for count in table.convert():
                    converted += count
                    bar.advance(task, count)
                    time.sleep(min(time.monotonic() - began, _LONGEST_REST_SECONDS))  # the service gets its turn
                    began = time.monotonic()
                    keyring.check()  # a newer rotation may have begun to retire this encryption key
                if sql.is_postgres():
                    sql.run(f"ANALYZE {table.name}")  # the planner's statistics quote common values
            bar.update(task, total=converted, completed=converted)
        return converted


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
