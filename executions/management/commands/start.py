import json
import re
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from executions import limits
from executions.auth.principal import COMMAND_LINE
from executions.engine import waiting
from executions.formats import exact_json, payloads
from executions.management.base import ProductCommand
from executions.models import Status
from executions.presenters import records
from executions.server import configured
from executions.services import actions

# In UTF-16, an input within the limit can take twice the room.
_LARGEST_FILE = 2 * limits.INPUT_BYTES + 2


class Command(ProductCommand):
    help = "Starts an execution and prints it as JSON."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("function", help="a name, name:version, name:alias or ARN")
        parser.add_argument("--name", help="unique within the function: starting again with it starts nothing new")
        parser.add_argument("--input", metavar="JSON_OR_@FILE", help="@- reads standard input (default: {})")
        parser.add_argument("--priority", type=int, help="higher goes first (default: the function's)")
        parser.add_argument("--start-at", metavar="TIME", help="hold it until a time such as 2030-12-31T09:00+01:00")
        parser.add_argument("--wait", action="store_true", help="wait for its end, and exit 0 only if it SUCCEEDED")

    def handle(self, *_: Any, **options: Any) -> None:
        function, text = options["function"], _input(options["input"])
        given = {option: options[option] for option in ("name", "priority", "start_at")}
        started = configured.registering(function, lambda: actions.start(COMMAND_LINE, function, text, **given))
        execution = started.execution
        if options["wait"] and not started.gone:
            try:
                execution = waiting.until_outcome(execution.id)
            except KeyboardInterrupt:
                raise CommandError(f"Stopped waiting. Execution {execution.id} goes on.", returncode=130) from None
        shown = exact_json.encode(records.execution(execution, COMMAND_LINE, gone=started.gone)).decode()
        # As escapes, so that it prints in any locale.
        self.stdout.write(re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], shown))
        if options["wait"] and execution.status != Status.SUCCEEDED:
            raise CommandError(f"The execution ended as {execution.status}.")


def _input(given: str | None) -> str | None:
    if given is None:
        return None
    source = given.strip()
    text, what = (_read(source[1:]), f"The file {source[1:]}") if source.startswith("@") else (given, "The input")
    # An unset shell variable or a failed export must not start work on `{}`.
    if not text.strip():
        raise CommandError(f"{what} is empty. Leave --input out to start with {{}}.")
    payloads.check_size(text, limits.INPUT_BYTES, what)
    payloads.parse(text.removeprefix("\ufeff"), what)
    return text


def _read(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (OSError, RuntimeError) as error:
        raise CommandError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > _LARGEST_FILE:
        raise CommandError(f"The file {name} is larger than the limit of {limits.INPUT_BYTES // limits.MB} MB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise CommandError(f"The file {name} is not UTF-8: byte {error.start} is invalid. Save it as UTF-8.") from None
