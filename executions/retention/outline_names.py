"""The names of operations on a function's map outlive their executions, so an erase must reach them too.

Every function's map is searched, because a purged execution leaves no sign of which function it belonged to.
"""

import re
from collections.abc import Iterator
from typing import Any

from executions.database import sql
from executions.engine import places
from executions.models import Installation
from executions.models.tally import OutlineTally

_LETTERS = r"[^\W\d_]"


def count(value: str) -> int:
    """How many places have the value in their name."""
    return len({(tally.function, key) for tally, naming in _tallies(value) for key in naming})


def erase(value: str) -> int:
    """Returns how many places it renamed."""
    pattern, found = _pattern(value), set[tuple[str, str]]()
    with sql.atomic():
        Installation.lock()  # as the scheduler does before it adds to an outline
        for tally, naming in _tallies(value):
            for key, place in naming.items():
                place["label"] = pattern.sub("[erased]", place["label"])
                found.add((tally.function, key))
            tally.save(update_fields=["outline"])
    return len(found)


def _tallies(value: str) -> Iterator[tuple[OutlineTally, dict[str, Any]]]:
    """Each that names the value, with the places that do."""
    pattern = _pattern(value)
    # Every spelling has this word, so the database can pass over nearly all outlines without sending them.
    words = re.findall("[A-Za-z]+", places.generalized(value)) or re.findall("[A-Za-z]+", value) or [""]
    word = value if value.isascii() and value.isdigit() else max(words, key=len)
    for tally in OutlineTally.objects.filter(outline__icontains=word).iterator(50):
        if naming := {key: place for key, place in tally.outline["places"].items() if pattern.search(place["label"])}:
            yield tally, naming


def _pattern(value: str) -> re.Pattern[str]:
    """For `Acme 2000 Ltd`, also `acme_2000_ltd` and the `Acme # Ltd` that an outline makes of it."""
    spellings = [re.escape(value)]
    for text in (value, places.generalized(value)):
        if re.search(_LETTERS, text):
            parts = re.findall(rf"{_LETTERS}+|\d+|#", text)
            words = (f"(?:{part}|#)" if part.isdigit() else re.escape(part) for part in parts)
            spellings.append(r"(?:[^\w#]|_)*".join(words))
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_])", re.IGNORECASE)
