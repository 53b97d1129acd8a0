from datetime import UTC, datetime

from aws_durable_execution_sdk_python.serdes import ExtendedTypeSerDes
from hypothesis import given, settings
from hypothesis import strategies as st

from executions.engine import paths
from executions.formats import payloads, values
from executions.models import Execution
from executions.models.fields import escape, unescape

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
awkward_text = st.text(st.sampled_from("\x00\uffff\ud800\udfff0af é"))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["t", "v", "a"]), inner),
    max_leaves=8,
)
some_path = st.lists(st.sampled_from(["/1", "/2", "/10", "/1/~a/1", "/1/~b/1"]), min_size=1, max_size=3).map("".join)


@seeded
@given(awkward_text)
def test_any_text_is_stored_as_valid_unicode_and_read_back_exactly(text):
    stored = escape(text)
    assert b"\x00" not in stored.encode()
    assert unescape(stored) == text


@seeded
@given(json_values)
def test_a_result_recorded_by_hand_is_what_the_sdk_reads_and_the_pages_show(value):
    recorded = values.as_step_result(parsed := payloads.parse(payloads.dump(value)))
    assert ExtendedTypeSerDes().deserialize(recorded) == value
    assert values.of_operation("STEP", recorded) == parsed


@seeded
@given(st.lists(some_path, min_size=1, max_size=6))
def test_the_frontier_is_what_has_nothing_after_it(all_paths):
    frontier = paths.Frontier(all_paths)
    for path in all_paths:
        assert frontier.holds(path) == (not any(paths.after(other, path) for other in all_paths))


@seeded
@given(st.lists(st.datetimes(datetime(2020, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)), unique=True))  # noqa: DTZ001
def test_ids_sort_by_start_time(moments):
    assert sorted(moments, key=Execution.new_id) == sorted(moments)
