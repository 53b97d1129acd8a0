"""The versions that this process has started before, so that the next start takes one round trip in place of two.

Nothing is taken on trust. The start is written only if the function's rows are still those that were read.
"""

from typing import NamedTuple

from executions.engine import functions
from executions.models import FunctionVersion

_MOST_REFERENCES = 1000


class Known(NamedTuple):
    version: FunctionVersion
    premise: tuple[str, ...]  # see Change.premise


_known: dict[str, Known] = {}  # by reference


def get(reference: str) -> Known | None:
    return _known.get(reference)


def resolve(reference: str) -> FunctionVersion:
    """As `functions.resolve`. It remembers a version whose start can be prepared again at little cost."""
    if len(_known) >= _MOST_REFERENCES:
        _known.clear()
    _known.pop(reference, None)
    version = functions.resolve(reference)
    if version.stamp and not (version.idempotency_key or version.concurrency_key or version.input_schema):
        _known[reference] = Known(version, (functions.HAS_STAMP, version.function_id, version.stamp))
    return version
