import json

import pytest

from executions.errors import Invalid, NotFound
from executions.models import Event, Operation
from executions.retention import export
from executions.services import actions
from tests.support.runs import ADMIN

ODD = "nul \x00, lone \ud800, six \\u0000, é"


@pytest.fixture
def run(engine):
    @engine.function(search=["customer"])
    def order(event, context):
        context.step(lambda step: step.logger.info(ODD) or float("nan"), name="measure")
        context.map([1, 2], lambda inner, item, *_: inner.step(lambda: item), name="each")
        context.wait(60)
        return {"total": 5}

    return engine.complete("order", {"customer": 9223372036854775807}, name="first")


def exported(run):
    return "".join(export.stream(run.row)).encode()


def test_an_export_is_strict_json_with_everything_in_it(run):
    Operation.objects.filter(name="each").update(result="not JSON " + ODD)
    document = json.loads(exported(run), parse_constant=pytest.fail)
    assert document["execution"]["arn"] == run.row.arn
    assert "token" not in document["execution"]
    assert document["input"] == '{"customer": 9223372036854775807}'
    assert json.loads(document["result"]) == {"total": 5}
    assert [event["type"] for event in document["history"]] == run.history
    assert [line["message"] for line in document["logs"]] == [ODD]
    assert [row["result"] for row in document["operations"]] == [row.result for row in run.operations]
    assert document["search_fields"] == [{"field": "customer", "value": "9223372036854775807"}]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps(json.loads(data), indent=4, sort_keys=True).encode(),
    ],
    ids=["as it came", "BOM and CRLF", "UTF-16", "reformatted"],
)
def test_reading_it_back_gives_every_column_of_every_operation(run, saved):
    def columns(row):
        names = {field.attname for field in Operation._meta.concrete_fields} - {"result_event"}  # a file has the result
        return {name: getattr(row, name) for name in names}

    found = export.read(saved(exported(run)))
    assert list(map(columns, found.operations)) == list(map(columns, run.operations))
    assert (found.execution.arn, found.execution.started_at) == (run.row.arn, run.row.started_at)
    assert found.input == found.started.payload == run.events[0].payload


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:-40], "cut short"),
        (lambda data: b"\xff\xd8\xff\xe0", "not valid JSON"),
        (lambda data: b"[]", 'lacks "format"'),
        (lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'), "format version 2"),
        (lambda data: data.replace(b'"operations"', b'"steps"'), "operations is missing"),
        (lambda data: data.replace(b'"path"', b'"place"'), r"operations\[0\] lacks path"),
        (lambda data: data.replace(b'"type": "STEP"', b'"type": "HOP"'), r'operations\[0\].type cannot be "HOP"'),
        (lambda data: data.replace(b'"deadline": "', b'"deadline": "soon'), "execution.deadline cannot be"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(run, damage, message):
    with pytest.raises(Invalid, match=message):
        export.read(damage(exported(run)))


def test_an_execution_deleted_midway_does_not_give_a_file_that_looks_whole(run):
    Event.objects.filter(execution_id=run.id, number=2).update(payload="x" * 100_000)
    chunks = export.stream(run.row)
    next(chunks)
    actions.delete(ADMIN, run.id)
    with pytest.raises(NotFound):
        list(chunks)


def test_a_column_that_was_added_after_the_file_was_written_takes_its_default(run, monkeypatch):
    older = tuple(name for name in export._REQUIRED_COLUMNS[Operation] if name != "generation")
    monkeypatch.setitem(export._REQUIRED_COLUMNS, Operation, older)
    found = export.read(exported(run).replace(b'"generation": 0, ', b""))
    assert {row.generation for row in found.operations} == {0}
