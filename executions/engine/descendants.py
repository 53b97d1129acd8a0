"""How an operator's stop or retry spreads to the executions that one has invoked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from django.db.models import Model

from executions.database import sql
from executions.models import Execution


@dataclass(frozen=True)
class Reach:
    """The functions whose executions the operator may touch, and what records it on each one that they do."""

    covers: Callable[[str], bool] = lambda function: True
    audit: Callable[[str, Execution], Sequence[Model]] = lambda action, execution: ()


EVERYTHING = Reach()


def walk(root: Execution, reach: Reach) -> Iterator[Execution]:
    """Parents first. An execution out of reach is given too, but nothing below it.

    The children of each are read after the caller has dealt with it, so one that it has stopped can add no more.
    """
    pending = [root.id]
    while pending:
        for child in sql.select(Execution, "t.parent_id = %s", [pending.pop()]):
            yield child
            if reach.covers(child.function) and (child.has_children or not child.ended):
                pending.append(child.id)
