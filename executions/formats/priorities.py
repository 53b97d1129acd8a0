"""What a priority can be. Higher goes first, and the default is 0."""

from executions.errors import Invalid

HIGHEST = 1_000_000


def problem(value: object) -> str | None:
    if type(value) is int and abs(value) <= HIGHEST:
        return None
    return f"priority must be a whole number from {-HIGHEST:,} to {HIGHEST:,}, not {repr(value)[:60]}"


def check(value: object) -> None:
    if found := problem(value):
        raise Invalid(f"The {found}.")
