import json
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from executions import limits
from executions.api.wire import ExactParser
from executions.errors import TooLarge
from executions.formats import payloads
from executions.lambda_api import members

texts = st.text('[]{},"\\a\né', max_size=6) | st.text(max_size=4)
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(values)
@example([1, "é", None, True] * 300)
def test_dump_writes_what_the_standard_library_does(value):
    assert payloads.dump(value) == json.dumps(value, ensure_ascii=False)


@given(values)
def test_brackets_inside_strings_do_not_count_as_depth(value):
    room = limits.JSON_DEPTH - depth(value)
    at_the_limit = "[" * room + json.dumps(value) + "]" * room
    assert not payloads.is_too_deep(at_the_limit)
    assert payloads.is_too_deep(f"[{at_the_limit}]")


@pytest.mark.parametrize(
    "read",
    [
        lambda body: ExactParser().parse_body(SimpleNamespace(body=body, path="/api/v1/jobs")),
        lambda body: members._document(body, from_handler=True),
    ],
    ids=["admin API", "Lambda API"],
)
@pytest.mark.parametrize(("name", "megabytes"), [("input", 19), ("reason", 5)])
def test_a_body_of_tiny_values_is_refused_before_they_are_built(read, name, megabytes):
    body = f'{{"{name}": [{"[]," * (megabytes * limits.MB // 3)}0]}}'.encode()
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            read(body)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(body)
    finally:
        tracemalloc.stop()
