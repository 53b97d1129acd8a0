"""The `durable` fixture, around an application that starts and signals executions itself."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction

import durable_admin
from durable_admin import durable_function
from executions.worker import inline


@pytest.fixture
def renew():
    @durable_function(search=["customer"], execution_timeout=timedelta(days=90))
    def renew(event, context):
        context.step(lambda: "seat", name="reserve", undo=lambda seat: None)
        context.wait(timedelta(days=30), name="month")
        context.set_progress("dunning")
        signal = context.wait_for_signal("paid", timeout=timedelta(days=3))
        return signal.data if signal else "lapsed"

    return renew


def test_the_code_under_test_starts_and_signals(durable, renew):
    execution = durable_admin.start("renew", {"customer": 42}, name="sub-42")
    run = durable.get(renew)
    assert (run.id, run.status, run.progress) == (execution.id, "RUNNING", "dunning")
    with pytest.raises(TimeoutError):
        execution.result()
    durable_admin.signal(renew, "paid", 19, where="customer=42")
    assert execution.result() == 19
    for found in (durable.get(execution), durable.get(str(execution.id)), durable.get("renew", name="sub-42")):
        assert found.result == 19
    durable_admin.start(renew)
    with pytest.raises(LookupError, match="has 2 executions"):
        durable.get(renew)


def test_signal_cancel_and_silence(durable, renew):
    assert durable.start(renew).signal("paid", 1).result == 1
    cancelled = durable.start(renew).cancel()
    assert (cancelled.status, cancelled.operation("undo reserve").status) == ("STOPPED", "SUCCEEDED")
    (started,) = durable.signal(renew, "paid", 2, name="new", start={})
    assert started.result == 2
    silent = durable.start(renew, start_at=datetime.now(UTC) + timedelta(days=400))
    durable.advance(days=3)
    assert (silent.result, len(durable.runs())) == ("lapsed", 4)


def test_a_chain_is_one_run_and_outlives_its_first_execution(durable, monkeypatch):
    @durable_function(execution_timeout=timedelta(days=31))
    def count(event, context):
        context.wait(timedelta(days=30), name=f"round {event}")
        return event if event == 3 else context.continue_as_new(event + 1)

    run = durable.start(count, 1, replay_after_every_checkpoint=True)
    assert (run.result, run.operation("round 2").status, len(durable.runs(count))) == (3, "SUCCEEDED", 1)
    assert durable_admin.start(count, 1).result() == 3
    monkeypatch.setattr(inline, "_CONTINUATIONS", 2)
    assert durable.start(count, 4).status == "RUNNING"  # it never ends


def test_a_function_that_only_the_settings_name_is_found(durable, settings, tmp_path):
    (tmp_path / "unimported_flows.py").write_text(
        "from durable_admin import durable_function\n"
        "durable_function(lambda event, context: context.invoke('carrier', event), name='ship')"
    )
    settings.DURABLE_FUNCTIONS = [str(tmp_path / "unimported_flows.py")]
    with transaction.atomic():
        durable_admin.start("ship")
    durable.register(lambda event, context: "shipped", "carrier", durable=False)
    assert durable.get("ship").result == "shipped"
