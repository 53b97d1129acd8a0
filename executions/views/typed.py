"""Reading what people type into the pages' forms."""

import re

from django.http import QueryDict

from executions.engine.errors import Invalid

_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,6})?|\.\d{1,6}) ?([a-z]*)")
_THOUSANDS = re.compile(r"(?<=[1-9])[, _](?=\d{3}(?!\d))|(?<=\d0)[, _](?=\d{3}(?!\d))")
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {1: "s sec second", 60: "m min minute", 3600: "h hr hour", 86400: "d day"}.items()
    for spelling in spellings.split()
}


def _amount(text: str) -> tuple[float, str] | None:
    """The comma in 86,400 separates thousands, and the one in 0,5 is a decimal comma."""
    match = _AMOUNT.fullmatch(_THOUSANDS.sub("", " ".join(text.lower().split())).replace(",", "."))
    return (float(match[1]), match[2]) if match else None


def number(text: str, what: str) -> float | None:
    """None if nothing was typed."""
    if not text.strip():
        return None
    amount = _amount(text)
    if amount is None or amount[1]:
        raise Invalid(f"{what} must be a number, not {text.strip()[:40]!r}.")
    return amount[0]


def length(text: str, what: str, unit: str) -> int | None:
    """A length of time such as "90", "15 min" or "7 d", as a whole number of `unit`. None if nothing was typed."""
    if not text.strip():
        return None
    count, typed_unit = _amount(text) or (0, "?")
    size = _SECONDS.get(typed_unit or unit) or _SECONDS.get(typed_unit.removesuffix("s") if typed_unit != "ms" else "")
    if not size or not (whole := round(count * size / _SECONDS[unit], 6)).is_integer():
        raise Invalid(f"{what} must be a whole number of {unit}s, such as 30 or 2 d, not {text.strip()[:40]!r}.")
    return int(whole)


def names(text: str) -> list[str]:
    return [name.strip() for name in re.split(r"[,\n]", text) if name.strip()]


def new_password(form: QueryDict) -> str:
    if form.get("password1") != form.get("password2"):
        raise Invalid("The two passwords are not the same.")
    return form.get("password1", "")
