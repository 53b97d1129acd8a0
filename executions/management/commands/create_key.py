import json
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management import CommandError

from executions.auth import api_keys
from executions.auth.principal import COMMAND_LINE
from executions.database import clock
from executions.management.base import ProductCommand
from executions.models import Role


class Command(ProductCommand):
    help = "Creates an API key and prints its credentials once: a pair for the Lambda API, a token for the admin API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the audit trail calls it")
        parser.add_argument("--role", required=True, type=lambda text: text.strip().lower(), choices=Role.values)
        parser.add_argument("--function", action="append", metavar="NAME", help="limit it to these; may be repeated")
        parser.add_argument("--group", action="append", metavar="NAME", help="an approval group; may be repeated")
        parser.add_argument("--no-data", action="store_true", help="hide payloads, errors and logs from it")
        parser.add_argument("--expires-in-days", type=int, metavar="DAYS", help="default: it does not expire")

    def handle(self, *_: Any, **options: Any) -> None:
        days = options["expires_in_days"]
        if days is not None and not 1 <= days <= 3650:
            raise CommandError("--expires-in-days must be from 1 to 3650.")
        made = api_keys.create(
            COMMAND_LINE,
            options["name"],
            options["role"],
            functions=options["function"],
            sees_data=not options["no_data"],
            groups=options["group"] or (),
            expires_at=clock.now() + timedelta(days=days) if days else None,
        )
        parts = ("access_key_id", "secret_access_key", "token")
        self.stdout.write(json.dumps({part: getattr(made, part) for part in parts}))
