from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from executions.auth.principal import COMMAND_LINE
from executions.engine import waiting
from executions.formats import exact_json
from executions.management import arguments, exit_codes
from executions.management.base import ProductCommand
from executions.models import Status
from executions.presenters import records
from executions.server import configured
from executions.services import actions


class Command(ProductCommand):
    help = "Starts an execution and prints it as JSON."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_start_arguments(parser)

    def execute(self, *positional: Any, **options: Any) -> Any:
        try:
            return super().execute(*positional, **options)
        except CommandError as error:
            if error.__context__ and error.returncode == 1:  # a refusal, which ProductCommand has put into words
                error.returncode = exit_codes.for_error(error.__context__)
            raise

    def handle(self, *_: Any, **options: Any) -> None:
        function, text = options["function"], arguments.json_text(options["input"], "input")
        given = {option: options[option] for option in ("name", "priority", "start_at")}
        started = configured.registering(function, lambda: actions.start(COMMAND_LINE, function, text, **given))
        execution = started.execution
        if options["wait"] and not started.gone:
            try:
                execution = waiting.until_outcome(execution.id)
            except KeyboardInterrupt:
                message = f"Stopped waiting. Execution {execution.id} goes on."
                raise CommandError(message, returncode=exit_codes.INTERRUPTED) from None
        shown = exact_json.encode(records.execution(execution, COMMAND_LINE, gone=started.gone)).decode()
        self.stdout.write(exact_json.in_ascii(shown))
        if options["wait"] and execution.status != Status.SUCCEEDED:
            raise CommandError(f"The execution ended as {execution.status}.")
