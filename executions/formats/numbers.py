"""Numbers as people type them."""

import re

from executions.errors import Invalid

_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,9})?|\.\d{1,9}) ?([a-z]*)")
_THOUSANDS = re.compile(r"(?<=[1-9])[, _](?=\d{3}(?!\d))|(?<=\d0)[, _](?=\d{3}(?!\d))")


def with_unit(text: str) -> tuple[float, str] | None:
    """The comma in 86,400 separates thousands, and the one in 0,5 is a decimal comma."""
    match = _AMOUNT.fullmatch(_THOUSANDS.sub("", " ".join(text.lower().split())).replace(",", "."))
    return (float(match[1]), match[2]) if match else None


def parse(text: str, what: str) -> float | None:
    """None if nothing was typed."""
    if not text.strip():
        return None
    amount = with_unit(text)
    if amount is None or amount[1]:
        raise Invalid(f"{what} must be a number, not {text.strip()[:40]!r}.")
    return amount[0]
