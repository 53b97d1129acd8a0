from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import connection

from executions.management.scratch import copies, originals
from executions.models import ApiKey, Execution, Function, IdempotencyKey, encryption

MOST = 100_000_000


class Command(BaseCommand):
    help = "Fill an empty PostgreSQL database with made-up executions of about ten operations each."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--executions", type=int, default=1_000_000, help="how many (default 1,000,000)")

    def handle(self, executions: int, **options: Any) -> None:
        if not 1 <= executions <= MOST:
            raise CommandError(f"--executions must be from 1 to {MOST:,}.")
        if connection.vendor != "postgresql":
            raise CommandError("This needs PostgreSQL: set DATABASE_URL to an empty scratch database.")
        if encryption.keys():
            raise CommandError(f"The rows are copied in SQL, which cannot encrypt. Unset {encryption.VARIABLE}.")
        tables = connection.introspection.table_names()
        for model in (Execution, Function, IdempotencyKey, ApiKey):
            if model._meta.db_table in tables and model._default_manager.exists():
                raise CommandError(f"This database already holds {model._meta.verbose_name_plural}. Use an empty one.")
        call_command("migrate", verbosity=0)
        copies.make(originals.run(), executions, self.stdout.write)
