from decimal import Decimal

import pytest
from django.db import connection

from executions.engine import schema_checkers, writer
from executions.engine.schema_checkers import problems
from executions.formats import payloads
from executions.formats.schema_messages import TOO_SLOW
from executions.services import actions
from tests.support.runs import ADMIN
from tests.views.scenes import Scenes

WORDS, SENTENCE = r"^(\w+\s?)*$", "The customer was charged twice for the same order in March."
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
BRANCHING = {f"{n}": {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": False}


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"multipleOf": 0.01}, "19.99"),
        ({"multipleOf": 0.01}, "123456789012345678901234567890123.45"),
        ({"maximum": 0.3, "minimum": 0.3, "enum": [0.3]}, "0.30"),
        ({"type": "integer"}, "2.0"),
        ({"uniqueItems": True}, '[1, true, "1", [1], [true], {"a": 0}, {"a": false}, null]'),
        ({"$schema": DRAFT_7, "multipleOf": 0.01, "items": {"$ref": "#"}}, "[[19.99]]"),
        # Patterns are Python's: Unicode classes, look-ahead and back-references work, anywhere in the text.
        ({"pattern": r"(?=\w{4}$)(\w)\1"}, '"x ßßü1"'),
        ({"pattern": WORDS}, '"Charged twice in März"'),
    ],
)
def test_a_valid_answer(schema, text):
    assert problems(schema, payloads.parse(text)) == {}


@pytest.mark.parametrize(
    ("schema", "text", "said"),
    [
        ({"multipleOf": 0.01}, "19.995", "Must be a multiple of 0.01."),
        ({"maximum": 100}, "100.000000000000000001", "Must be at most 100."),
        ({"type": "integer"}, "2.5", "Must be a whole number."),
        ({"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, "0", "Must be at least 1."),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, '"x"', "Is not in any of the allowed forms."),
        ({"minLength": 1}, '""', "Must have at least 1 character; it has 0."),
        ({"uniqueItems": True}, '[{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]', "Must not list the same item twice."),
        ({"items": {"required": ["id"]}}, '[{"id": 1}, {}]', "In item 2, id: this field is required."),
        ({"format": "email"}, '"nobody"', "Must be an e-mail address, such as name@example.com."),
        ({"pattern": "^A", "examples": ["A1"]}, '"B"', 'Is not in the expected form. An example is "A1".'),
        ({"additionalProperties": False}, '{"x": 1}', "Has fields that are not allowed: x."),
        ({"enum": ["a", 2]}, "3", 'Must be one of "a", 2.'),
        ({"$schema": DRAFT_4, "minimum": 0, "exclusiveMinimum": True}, "0", "Must be more than 0."),
        ({"not": {}}, "1", "This value is not allowed."),
    ],
)
def test_a_fault_is_said_in_plain_words_beside_its_field(schema, text, said):
    assert problems({"properties": {"field": schema}}, {"field": payloads.parse(text)}) == {"field": said}


def test_each_missing_field_is_named():
    schema = {"required": ["a", "b"], "dependentRequired": {"b": ["c"]}}
    assert problems(schema, {"b": 1}) == {
        "a": "This field is required.",
        "c": "This field is required when b is given.",
    }


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"$ref": "#/lost"}, {"$ref": "#/x", "x": {"minimum": "low"}}])
def test_a_faulty_schema_refuses_and_says_so(schema):
    assert "cannot be checked" in problems(schema, 1)[""]


def test_many_objects_are_found_unique_within_the_limit():
    assert problems({"uniqueItems": True}, [{"id": number} for number in range(20_000)]) == {}


def test_a_pattern_without_end_is_given_up_and_the_next_answer_is_checked():
    schema = {"properties": {"note": {"pattern": WORDS}}}
    assert problems(schema, {"note": SENTENCE}) == {"note": TOO_SLOW}
    assert problems(schema, {"note": "Fine"}) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"patternProperties": {WORDS: {}}}, {SENTENCE: 1}),
        ({"not": {"pattern": WORDS}}, SENTENCE),
        ({"$ref": "#/$defs/0", "$defs": BRANCHING}, 1),
        ({"multipleOf": 7}, Decimal("1e999999999")),
    ],
    ids=["patternProperties", "not", "references", "exponent"],
)
def test_any_other_endless_check_is_given_up(schema, value):
    assert problems(schema, value) == {"": TOO_SLOW}


def test_an_answer_is_checked_once_and_under_no_lock_even_if_its_write_must_be_repeated(engine, monkeypatch):
    run, in_transaction, write = Scenes(engine).approval(schema={"type": "integer"}), [], writer.write
    monkeypatch.setattr(schema_checkers, "problems", lambda *_: in_transaction.append(connection.in_atomic_block))
    monkeypatch.setattr(writer, "write", lambda change: connection.in_atomic_block and write(change))
    actions.succeed_callback(ADMIN, run.callbacks[0], "1")
    assert (in_transaction, run.callbacks) == ([False], [])
