"""Run with the released version's code, beside its worker: leaves an execution in each state, a user and an API key.

Prints what the upgraded version is checked against.
"""

import json
import os
import time
from pathlib import Path

import django

django.setup()

from django.contrib.auth import get_user_model  # noqa: E402
from django.test import Client  # noqa: E402
from executions.access import acts, keys, users  # noqa: E402
from executions.access.principal import COMMAND_LINE as ADMIN  # noqa: E402

from durable_admin import start  # noqa: E402
from executions.models import Execution  # noqa: E402
from executions.queries import export  # noqa: E402

PLANS = ("done", "failed", "retrying", "asleep", "paused", "approval", "invoking", "mapping", "running")


def settled():
    busy = Execution.objects.filter(ended_at=None, waiting_for="").exclude(name="running")
    effects = Path(os.environ["EFFECTS"])
    return not busy.exists() and effects.exists() and "running charge" in effects.read_text()


for plan in PLANS:
    start("order", {"id": plan, "plan": plan, "email": f" {plan.title()}@Example.com"}, name=plan)
while not settled():
    time.sleep(0.05)
acts.pause(ADMIN, Execution.objects.get(name="paused").id, "until the upgrade")
users.create(ADMIN, "operator", "correct horse battery", "operator", groups=["finance"])
browser = Client()
browser.force_login(get_user_model().objects.get())
api_key = keys.create(ADMIN, "deploy", "admin", groups=["finance"])
stored = {
    "exports": {row.name: "".join(export.stream(row)) for row in Execution.objects.filter(parent=None)},
    "session": browser.cookies["sessionid"].value,
    "api_key": {name: getattr(api_key, name) for name in ("token", "access_key_id", "secret_access_key")},
}
print(json.dumps(stored))
