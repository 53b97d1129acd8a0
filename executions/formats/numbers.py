"""Numbers as people type them."""

import re
from decimal import Decimal

from executions.errors import Invalid

_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,9})?|\.\d{1,9}) ?([a-z]*)")
_THOUSANDS = re.compile(r"(?<=[1-9])[, _](?=\d{3}(?!\d))|(?<=\d0)[, _](?=\d{3}(?!\d))")
# Its one mark may be a decimal mark, or may separate thousands.
_AMBIGUOUS = re.compile(r"([+-]?[1-9][0-9]{0,2})([.,])([0-9]{3})")
_PLAIN = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]{1,2})?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?P<mark>[.,' ])[0-9]{3}((?P=mark)[0-9]{3})*((?!(?P=mark))[.,][0-9]+)?")
_LONGEST = 100


def exact(text: str) -> Decimal | None:
    """With a decimal point or comma, and with or without thousands separators. None if it is not a number."""
    text = " ".join(text.removeprefix("\ufeff").split()).replace("\u2212", "-").replace("\u2019", "'")
    if len(text) > _LONGEST:
        return None
    _refuse_ambiguous(text)
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    return Decimal(text.replace(",", ".")) if _PLAIN.fullmatch(text) else None


def typed(number: float | Decimal) -> str:
    """As a field's initial text, which must not be refused as ambiguous when it is sent back."""
    text = f"{Decimal(str(number)):f}".removesuffix(".0")
    return f"{text}0" if _AMBIGUOUS.fullmatch(text) else text


def _refuse_ambiguous(text: str) -> None:
    if match := _AMBIGUOUS.fullmatch(text):
        whole, mark, rest = match.groups()
        small = typed(Decimal(f"{whole}.{rest}".rstrip("0").rstrip(".")))
        name = "point" if mark == "." else "comma"
        raise Invalid(f"{text} is ambiguous, since the {name} may separate thousands. Type {whole}{rest} or {small}.")


def with_unit(text: str) -> tuple[float, str] | None:
    """For a rate or a duration. The comma in 86,400 separates thousands, and the one in 0,5 is a decimal comma."""
    match = _AMOUNT.fullmatch(_THOUSANDS.sub("", " ".join(text.lower().split())).replace(",", "."))
    if match is None:
        return None
    _refuse_ambiguous(match[1])
    return float(match[1]), match[2]


def parse(text: str, what: str) -> float | None:
    """None if nothing was typed."""
    if not text.strip():
        return None
    amount = with_unit(text)
    if amount is None or amount[1]:
        raise Invalid(f"{what} must be a number, not {text.strip()[:40]!r}.")
    return amount[0]
