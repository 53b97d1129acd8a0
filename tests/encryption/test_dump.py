"""What a copy of an encrypted database gives away."""

import hashlib
import json

import pytest
from django.apps import apps
from django.db import models

from executions.encryption import columns
from executions.functions import registry
from executions.models import Execution
from executions.retention import export
from executions.services import actions, bulk, schedules, signals
from tests.encryption.support import NEW, OLD, dump, encrypt
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

MARK = "zq-marker"
# The text columns that are not encrypted or hashed. Each holds names, ids, states or what code declares.
READABLE = {
    "ApiKey": "role functions name groups access_key_id encrypted_secret token_digest",
    "AuditEntry": "actor access_key_id action function",
    "Callback": "id function operation_id name status group decided_by",
    "EncryptionKey": "id state wrapped_secret",
    "Event": "type operation_id parent_id name sub_type",
    "Execution": """function version name status moved_from trace_context ending_as token worker waiting_for
        current_place current_id current_name error_type handled_failures""",
    "Function": "name",
    "FunctionVersion": """version isolation concurrency_key cancel_on input_schema idempotency_key search aliases
        description example handler""",
    "GroupRole": "role functions source name groups",
    "IdempotencyKey": "kind scope step_id outcome",
    "Incident": "kind subject function details",
    "Installation": "key_fingerprint",
    "Invitation": "role functions name groups",
    "Job": "action function created_by acts_as acts_as_key reach status counts latest",
    "JobItem": "outcome",
    "LimitQueue": "name",
    "LogLine": "level operation_id",
    "Member": "functions role issuer subject provider_groups",
    "Notice": "destination recipient kind function callback_id status",
    "Operation": "id parent_id name type sub_type status path callback_id unrecorded",
    "OutlineTally": "function version period outline",
    "PendingTelemetry": "kind facts",
    "Process": "id role host functions encryption_keys limited_by",
    "Purge": "requested_by functions",
    "PurgeCount": "function",
    "RequestReceipt": "slot answer",
    "Schedule": "function name source cron tz overlap paused_by last_run last_statuses",
    "SearchField": "field",
    "SignInAttempt": "account address",
    "Signal": "name sent_by taken_by",
    "StepLimit": "name published functions",
    "Tally": "period function durations",
    "Tick": "cause outcome requested_by",
    "Turn": "state operation_id token",
}


def test_every_text_column_is_protected_or_known_to_be_readable():
    found = {}
    for model in apps.get_app_config("executions").get_models():
        texts = (models.CharField, models.TextField, models.JSONField, models.BinaryField)
        fields = [field for field in model._meta.concrete_fields if isinstance(field, texts)]
        if names := {field.name for field in fields if field not in columns.protected(model)}:
            found[model.__name__] = names
    assert found == {name: set(listed.split()) for name, listed in READABLE.items()}, (
        "If a new column can hold people's data, make it an EncryptedTextField, EncryptedJsonField or DigestField."
    )


def plant(settle):
    """`settle(condition)` lets the workers get that far."""
    order = {"id": f"{MARK}-id", "email": f"{MARK}-Email@example.com", "tenant": f"{MARK}-tenant"}
    run = Run.start("planted", order, reason=f"{MARK}-start-reason", tenant_id=f"{MARK}-tenant-id")
    settle(lambda: run.callbacks and run.row.token is None)
    actions.pause(ADMIN, run.id, f"{MARK}-pause-reason")
    signals.send(ADMIN, run.id, "go", json.dumps(f"{MARK}-signal" * 3), id=f"{MARK}-signal-id")
    signals.send(ADMIN, run.id, "never", json.dumps(f"{MARK}-waiting-signal"))
    actions.succeed_callback(ADMIN, run.callbacks[0], None, f"{MARK}-comment")
    actions.resume(ADMIN, run.id)
    settle(lambda: run.row.ended)
    schedules.create(ADMIN, "helper", {"cron": "0 0 1 1 *", "input": json.dumps(f"{MARK}-schedule")}, f"{MARK}-why")
    selection = Execution.objects.filter(id=run.id)
    bulk.submit(ADMIN, "mark_handled", selection, f"{MARK}-job-reason", parameters={"q": f"{MARK}-filter"})
    assert f"{MARK}-error {MARK}-signal" in run.error["ErrorMessage"]
    return run


def leaks():
    """The markers in a dump, and the digests with which a guess at one could be confirmed."""
    email = f"{MARK}-Email@example.com"
    hashed = [f'"{MARK}-{word}"' for word in ("id", "call-key", "card")] + [f"{MARK}-signal-id", email]
    hashed += [f"email\0{email.lower()}", f"planted:{MARK}-tenant", ascii(("cards", f"{MARK}-limit-key"))]
    digests = {hashlib.sha256(text.encode()).hexdigest()[:24]: text for text in hashed}
    copy = dump()
    found = {text for digest, text in digests.items() if digest.encode() in copy}
    return found | {part[:12].decode(errors="replace") for part in copy.split(MARK.encode())[1:]}


@pytest.fixture
def planted(engine):
    from tests.encryption import planted  # its functions register once, with whichever test imports it first

    if not hasattr(planted, "functions"):
        planted.functions = [registry.registered.pop(), registry.registered.pop()]
    return lambda: (engine.add(planted.functions), plant(lambda condition: engine.settle()))[1]


def exported(run):
    return json.loads("".join(export.stream(run.row))) | {"exported_at": None}


def test_conversion_and_rotation_leave_nothing_readable_and_change_nothing(engine, keys, planted):
    run = planted()
    run_jobs(engine, 1)
    before, in_the_clear = exported(run), leaks()
    assert {f'"{MARK}-id"', f'"{MARK}-card"', f"planted:{MARK}-tenant"} < in_the_clear
    for kind in ("-default", "-limit-key", "-filter", "-title", "-log", "-progress", "-comment", "-schedule"):
        assert any(text.startswith(kind) for text in in_the_clear), kind

    keys(OLD)
    assert exported(run) == before
    assert "Every row is now under" in encrypt()
    assert leaks() == set()
    assert exported(run) == before

    keys(NEW, OLD)
    assert "You may drop the encryption key" in encrypt()
    keys(NEW)
    assert exported(run) == before
    assert "Would encrypt 0 rows" in encrypt(dry_run=True)


def test_nothing_is_ever_written_in_the_clear(engine, keys, planted):
    keys(OLD)
    planted()
    run_jobs(engine, 1)
    assert leaks() == set()
    assert "Would encrypt 0 rows" in encrypt(dry_run=True)


@pytest.mark.slow
def test_real_processes_encrypt_and_rotate_while_they_run(keys, launch):
    def up(*listed):
        environment = {"DURABLE_ENCRYPTION_KEYS": ",".join(listed)}
        return launch("up", "--functions", "tests.encryption.planted", environment=environment), environment

    product, _ = up(OLD, NEW)
    keys(OLD, NEW)
    run = plant(eventually)
    assert leaks() == set()
    refused = launch.command("encrypt", environment={"DURABLE_ENCRYPTION_KEYS": f"{NEW},{OLD}"})
    assert (refused.returncode, "would go on using another" in refused.stderr) == (1, True), refused.stderr
    product.stop()

    product, environment = up(NEW, OLD)
    keys(NEW, OLD)
    actions.retry(ADMIN, run.id)
    assert "You may drop" in launch.command("encrypt", environment=environment).stdout
    keys(NEW)
    assert f"{MARK}-signal" in run.ended().error["ErrorMessage"]
    without = launch.command("purge")
    assert without.returncode == 1
    assert "DURABLE_ENCRYPTION_KEYS is not set" in without.stderr
    assert MARK not in without.stderr
    assert "Traceback" not in without.stderr
