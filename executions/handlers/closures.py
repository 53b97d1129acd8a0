"""Giving a function the values that its enclosing variables had at an earlier moment.

An undo runs after the whole handler has been replayed. Left alone, all the undos of a loop would see its last item.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

_UNSET: Any = object()
Values = dict[int, tuple[CellType, Any]]  # by the cell's id, since cells cannot be hashed


class Closures:
    """For one replay."""

    def __init__(self) -> None:
        # Variables that had no value yet when first seen, as `seat` in `seat = step(…, undo=lambda: release(seat))`.
        # They are assigned after the step, so each is read only when the loop comes round again.
        self._assigned_later: dict[int, tuple[CellType, Values]] = {}

    @property
    def awaits_assignments(self) -> bool:
        return bool(self._assigned_later)

    def remember(self, function: Callable[..., Any]) -> Values:
        values: Values = {}
        for cell in _cells(function):
            value = _read(cell)
            if earlier := self._assigned_later.get(id(cell)):
                earlier[1][id(cell)] = (cell, value)
            if earlier or value is _UNSET:
                self._assigned_later[id(cell)] = (cell, values)
            else:
                values[id(cell)] = (cell, value)
        return values


def changed_since(values: Values) -> Values:
    """Call it when the replay is over. Other variables are left alone, so that what one undo assigns the next sees."""
    return {key: (cell, value) for key, (cell, value) in values.items() if value is not _read(cell)}


@contextmanager
def restored(values: Values) -> Iterator[None]:
    present = [(cell, _read(cell)) for cell, _ in values.values()]
    for cell, value in values.values():
        _write(cell, value)
    try:
        yield
    finally:
        for cell, value in present:
            _write(cell, value)


def _cells(function: Callable[..., Any]) -> Iterator[CellType]:
    """Its own, and those of the local functions that it refers to."""
    pending: list[Any] = [function]
    seen: set[int] = set()
    while pending:
        found = pending.pop()
        if id(found) in seen:
            continue
        seen.add(id(found))
        if isinstance(found, FunctionType):
            pending += [*(found.__closure__ or ()), *(found.__defaults__ or ())]
        elif isinstance(found, partial):
            pending += [found.func, *found.args, *found.keywords.values()]
        elif isinstance(found, MethodType):
            pending.append(found.__func__)
        elif isinstance(found, CellType):
            pending.append(_read(found))
            yield found


def _read(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNSET


def _write(cell: CellType, value: Any) -> None:
    if value is not _UNSET:
        cell.cell_contents = value
    elif _read(cell) is not _UNSET:
        del cell.cell_contents
