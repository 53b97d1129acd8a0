from decimal import Decimal

import pytest

from executions.errors import Invalid
from executions.formats import numbers


@pytest.mark.parametrize(
    "text", ["1250.5", "1250,5", "1,250.5", "1.250,50", "\ufeff 1\u202f250,5 ", "1'250.5", "+1250.500", "1.2505e3"]
)
def test_a_number_as_people_type_it(text):
    assert numbers.exact(text) == Decimal("1250.5")


@pytest.mark.parametrize("text", ["", "-", "NaN", "1,2,3", "12 50", "1.250.5", "1,25,000", "1e999", "9" * 101])
def test_what_is_not_a_number(text):
    assert numbers.exact(text) is None


@pytest.mark.parametrize("read", [numbers.exact, numbers.with_unit])
def test_one_mark_before_three_digits_is_ambiguous(read):
    with pytest.raises(Invalid, match=r"Type 1250 or 1\.25\."):
        read("1.250")
    with pytest.raises(Invalid, match=r"Type 10125 or 10\.1250\."):
        read("10.125")


@pytest.mark.parametrize("number", [1.125, 0.125, 10.0, 100, 1e-07])
def test_what_is_offered_can_be_sent_back(number):
    assert float(numbers.exact(numbers.typed(number))) == numbers.parse(numbers.typed(number), "It") == number
