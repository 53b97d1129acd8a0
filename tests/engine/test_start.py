from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from django.db import connection, transaction

from executions import limits
from executions.engine import functions as catalog
from executions.errors import Invalid, NameTaken, NotFound
from executions.models import AuditEntry, Event, Execution, Function, FunctionVersion
from executions.services import actions
from tests.support.database import note_statements
from tests.support.runs import ADMIN


@pytest.fixture(autouse=True)
def functions(engine):
    for name in ("echo", "other"):
        engine.function(lambda event, context: event, name=name)


def test_the_same_name_and_input_give_the_same_execution():
    first = actions.start(ADMIN, "echo", '{"a": 1, "b": [2.50]}', name="one")
    again = actions.start(ADMIN, "echo", '\ufeff{ "b":[2.5],\r\n"a":1 }', name=" one ")
    assert (first.created, again.created, again.execution.id) == (True, False, first.execution.id)
    assert actions.start(ADMIN, "other", "{}", name="one").created


@pytest.mark.parametrize("other", ["2", "true", '"1"'])
def test_the_same_name_with_other_input_is_a_conflict(other):
    actions.start(ADMIN, "echo", "1", name="one")
    with pytest.raises(NameTaken, match="with other input"):
        actions.start(ADMIN, "echo", other, name="one")


def test_concurrent_starts_make_one_execution():
    def start(number):
        try:
            return actions.start(ADMIN, "echo", str(number % 2), name="raced").created
        except NameTaken:
            return "conflict"
        finally:
            connection.close()

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(start, range(24)))
    assert (outcomes.count(True), outcomes.count(False), outcomes.count("conflict")) == (1, 11, 12)
    assert (Execution.objects.count(), Event.objects.count(), AuditEntry.objects.count()) == (1, 1, 1)


@pytest.mark.parametrize(
    ("function", "text", "name", "refusal", "cause"),
    [
        ("echo", "{'a': 1}", None, Invalid, "not valid JSON.*line 1 column 2"),
        ("echo", "NaN", None, Invalid, "NaN is not a JSON value"),
        ("echo", '"\x00"', None, Invalid, "NUL"),
        ("echo", r'{"\ud800": 1}', None, Invalid, "lone surrogate"),
        ("echo", "[" * 300 + "]" * 300, None, Invalid, "nested more than"),
        ("echo", "[" * 100_000, None, Invalid, "nested more than"),
        ("echo", '"' + "é" * (limits.INPUT_BYTES // 2) + '"', None, Invalid, "the limit is 6,291,456 bytes"),
        ("echo", "{}", "has space", Invalid, "execution name"),
        ("absent", "{}", None, NotFound, "no function named 'absent'"),
        ("echo:7", "{}", None, NotFound, "no version or alias '7'"),
        ("a b\x00", "{}", None, Invalid, "not a function name"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_input_names_its_cause_and_stores_nothing(function, text, name, refusal, cause):
    with pytest.raises(refusal, match=cause):
        actions.start(ADMIN, function, text, name=name)
    assert not Execution.objects.exists()


def test_no_input_is_an_empty_object_and_null_is_null(engine):
    assert (engine.start("echo").result, engine.start("echo", None).result) == ({}, None)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no round trips to save")
def test_a_function_that_was_started_before_starts_in_one_statement(monkeypatch):
    actions.start(ADMIN, "echo")
    statements = note_statements(monkeypatch)
    assert actions.start(ADMIN, "echo").created
    assert len(statements) == 1


@pytest.mark.parametrize("around", [nullcontext, transaction.atomic])
def test_a_start_sees_every_change_to_its_function_since_the_last_start(engine, around):
    def started():
        return Execution.objects.get(id=actions.start(ADMIN, "echo").execution.id)

    with around():
        assert started().status == "RUNNING"
        for timeout in (11, 12):
            catalog.configure("echo", {"timeout": timeout})
            assert started().timeout == timeout
        catalog.set_paused("echo", True)
        assert started().status == "PAUSED"
        engine.function(lambda event, context: event, name="echo", version="2")
        assert started().version == "2"
        FunctionVersion.objects.filter(function="echo", version="2").delete()
        assert started().version == "$LATEST"
        Function.objects.filter(name="echo").delete()
        with pytest.raises(NotFound):
            started()
    assert Execution.objects.count() == AuditEntry.objects.filter(action="start").count() == 6
