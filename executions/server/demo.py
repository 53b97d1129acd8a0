"""`--demo`: the example functions, and a few executions so that the pages are not empty."""

import json
from importlib import import_module

from executions.auth.principal import COMMAND_LINE
from executions.database import sql
from executions.models import Installation
from executions.services import actions

MODULES = ["durable_admin.examples.orders", "durable_admin.examples.subscription"]


def start_examples() -> None:
    """Only the first time for a database."""
    with sql.atomic():
        if Installation.objects.filter(demo_started=False).update(demo_started=True):
            for module in map(import_module, MODULES):
                for function, name, event in module.FIRST_EXECUTIONS:
                    actions.start(COMMAND_LINE, function, json.dumps(event), name=name, reason="Demo")
