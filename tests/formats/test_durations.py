import pytest

from executions.errors import Invalid
from executions.formats import durations, numbers


@pytest.mark.parametrize("text", ["86400", " 86,400 ", "86 400", "86400.0", "86400s", "24H", "1 day", "1440 mins"])
def test_a_length_as_people_type_it(text):
    assert durations.whole(text, "Timeout", "second") == 86400


@pytest.mark.parametrize("text", ["1.5", "-3", "soon", "5000 ms", "1e3", "1,2,3"])
def test_what_is_not_a_length(text):
    with pytest.raises(Invalid, match="Timeout must be a whole number of seconds"):
        durations.whole(text, "Timeout", "second")


@pytest.mark.parametrize(("text", "value"), [("0,500", 0.5), ("1,000", 1000), ("10,000", 10000), ("2,5", 2.5)])
def test_commas_in_a_number(text, value):
    assert numbers.parse(text, "The rate") == value
