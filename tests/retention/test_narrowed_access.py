"""Markers in every kind of text, looked for on the retention, idempotency and bulk job pages and routes."""

import pytest

from durable_admin import idempotent
from executions.database import clock
from executions.models import Execution, IdempotencyKey
from executions.models.job import Job
from executions.retention import export, purge
from executions.services import bulk, retention
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


class DATA_type:
    pass


@idempotent(key="@")
def note(text):
    return DATA_type()


def fails_in_OTHER_code():
    raise ValueError("DATA error")


@pytest.fixture
def run(engine):
    @engine.function(name="OTHER-function", idempotency_key="who", retention_days=1)
    def child(event, context):
        context.step(lambda: fails_in_OTHER_code(), name="OTHER-step", config=NO_RETRY)

    @engine.function(idempotency_key="who", search=["who"])
    def own(event, context):
        with pytest.raises(Exception, match="not supported"):
            note("DATA key")
        with pytest.raises(Exception, match="no function named"):
            context.invoke("OTHER-missing", event)
        context.invoke("OTHER-function", event)

    engine.complete("OTHER-function", {"who": "OTHER-old"})
    clock.advance(2 * 86400)
    retention.purge_for(ADMIN, 60)
    run = engine.complete("own", {"who": "DATA input"})
    engine.complete("OTHER-function", {"who": "OTHER-input"}, name="OTHER-name")
    for function, reason in (("own", "DATA reason"), ("OTHER-function", "OTHER reason")):
        bulk.submit(ADMIN, "mark_handled", Execution.objects.filter(function=function), reason)
    run_jobs(engine, 1)
    purge.work()
    return run


def everything_read(run, **grant):
    keys, jobs = (list(model.objects.values_list("id", flat=True)) for model in (IdempotencyKey, Job))
    pages = ["/retention/", "/retention/purge/", "/retention/erase/", "/retention/of/own/", "/retention/of/own/apply/"]
    pages += ["/idempotency/", "/jobs/", f"/exports/{run.id}/"]
    pages += [f"/idempotency/{key}/{dialog}/" for key in keys for dialog in ("release", "erase")]
    pages += [f"/jobs/{job}/{dialog}" for job in jobs for dialog in ("", "cancel/", "continue/")]
    routes = ["/retention", "/purge-history", "/idempotency-keys", "/jobs", f"/executions/{run.id}/export"]
    routes += [f"/idempotency-keys/{key}" for key in keys] + [
        f"/jobs/{job}{part}" for job in jobs for part in ("", "/items")
    ]
    client, api = signed_in("admin", "narrowed", **grant), Api("admin", "narrowed", **grant)
    return {path: client.get(path).getvalue().decode() for path in pages} | {
        path: str(api.get(path).data) for path in routes
    }


@pytest.mark.parametrize(("grant", "marker"), [({"sees_data": False}, "DATA"), ({"functions": ["own"]}, "OTHER")])
def test_no_marker_reaches_a_narrowed_admin(run, grant, marker):
    read = everything_read(run, **grant)
    assert {path: text[text.find(marker) - 200 :][:300] for path, text in read.items() if marker in text} == {}
    assert any(("OTHER" if marker == "DATA" else "DATA") in text for text in read.values())


def test_a_limited_users_export_names_no_other_execution_and_can_be_read_back(run):
    (child,) = run.children
    of_parent = signed_in(functions=["own"]).get(f"/exports/{run.id}/").getvalue()
    assert str(child.id).encode() not in of_parent
    assert len(export.read(of_parent).operations) == len(run.operations)
    of_child = signed_in("viewer", functions=["OTHER-function"]).get(f"/exports/{child.id}/").getvalue()
    assert str(run.id).encode() not in of_child
