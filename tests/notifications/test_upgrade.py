import json
import subprocess
import sys

import pytest

from tests.notifications.receiver import SECRET, Receiver
from tests.support.waiting import eventually

_QUEUE_AS_THE_FIRST_RELEASE_DID = """
import sys, uuid, django
django.setup()
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils.timezone import now

released = ("executions", "0002_text_search")
call_command("migrate", *released)
MigrationLoader(connection).project_state(released).apps.get_model("executions", "Webhook").objects.create(
    id=uuid.UUID(int=7), execution_id=uuid.uuid4(), body=sys.argv[1], created_at=now(), next_attempt_at=now()
)
call_command("migrate")
"""


@pytest.mark.slow
def test_a_webhook_that_was_queued_before_the_upgrade_is_delivered(empty_database, launch, tmp_path):
    launch.environment["DATABASE_URL"] = empty_database or f"sqlite:///{tmp_path}/upgraded.sqlite3"
    message = {"type": "callback.waiting", "text": "é"}
    line = [sys.executable, "-c", _QUEUE_AS_THE_FIRST_RELEASE_DID, json.dumps(message)]
    subprocess.run(line, env=launch.environment, check=True, timeout=300)
    with Receiver() as receiver:
        variables = {"DURABLE_WEBHOOK_URL": receiver.url, "DURABLE_WEBHOOK_SECRET": SECRET}
        launch("scheduler", environment=variables, wait=False)
        assert eventually(receiver.messages, 120) == [message]
    assert receiver.requests[0][1]["webhook-id"] == f"msg_{7:032x}"
