"""Giving a function the values that its enclosing variables had at an earlier moment.

An undo runs after the whole handler has been replayed. Left alone, all the undos of a loop would see its last item.
"""

import dis
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

_UNSET: Any = object()
Values = dict[int, tuple[CellType, Any]]  # by the cell's id, since cells cannot be hashed
_Call = tuple[CodeType, int]  # where the handler asks for a step: its code, and the offset of the instruction
_common: dict[int, CellType] = {}  # by id; holding them keeps the ids from being used again


def leave_existing_alone() -> None:
    """After the import, for a shared sandbox. All invocations see its variables, so no undo may turn those back."""
    _common.update((id(each), each) for each in gc.get_objects() if type(each) is CellType)


class Closures:
    """For one replay. It must be shown every step that has an undo, as each returns.

    A variable may get its value only after the step, as `seat` does in `seat = step(…, undo=lambda: release(seat))`.
    In a loop it then still holds the value of the turn before, which is never the one that is meant.
    """

    def __init__(self) -> None:
        self._for_results: dict[int, CellType] = {}  # empty until a step's own statement assigned them
        self._assigned_after: dict[tuple[int, _Call], CellType] = {}  # empty when that call first returned
        self._awaited: dict[int, list[Values]] = {}  # each is given the variable's value when a step next shows it

    @property
    def awaits_assignments(self) -> bool:
        return bool(self._awaited)

    def remember(self, function: Callable[..., Any], result: Any) -> Values:
        values: Values = {}
        call = _handlers_call()
        for name, cell in _cells(function):
            key, value = id(cell), _read(cell)
            for earlier in self._awaited.pop(key, ()) if value is not _UNSET else ():
                earlier[key] = (cell, value)
            gets_result = _assignments(*call).get(name)
            if gets_result is not None and (value is _UNSET or value is None or key in self._for_results):
                self._for_results[key] = cell
                value = result if gets_result else _UNSET
            elif value is _UNSET or (key, call) in self._assigned_after:
                self._assigned_after[key, call], value = cell, _UNSET
            if value is _UNSET:
                self._awaited.setdefault(key, []).append(values)
            else:
                values[key] = (cell, value)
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


def _handlers_call() -> _Call:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
    assert frame is not None
    return frame.f_code, frame.f_lasti


@lru_cache(maxsize=1024)
def _assignments(code: CodeType, offset: int) -> dict[str, bool]:
    """The enclosed variables that the call's statement assigns, each with whether it gets the very result."""
    following = (one for one in dis.get_instructions(code) if one.offset > offset and one.opname != "EXTENDED_ARG")
    found, is_storing = {}, False
    for position, instruction in enumerate(following):
        stores = instruction.opname.startswith("STORE_")
        if (is_storing and not stores) or instruction.opname.startswith(("POP_", "RETURN_", "JUMP_", "FOR_")):
            break
        if instruction.opname == "STORE_DEREF":
            found[instruction.argval] = position == 0
        is_storing = stores
    return found


def _cells(function: Callable[..., Any]) -> Iterator[tuple[str, CellType]]:
    """Its own variables, and those of the local functions that it refers to."""
    pending: list[Any] = [function]
    seen: set[int] = set()
    while pending:
        found = pending.pop()
        if id(found) in seen:
            continue
        seen.add(id(found))
        if isinstance(found, FunctionType):
            pending += [*(found.__defaults__ or ()), *(found.__kwdefaults__ or {}).values()]
            for name, cell in zip(found.__code__.co_freevars, found.__closure__ or (), strict=True):
                if id(cell) not in seen:
                    seen.add(id(cell))
                    pending.append(_read(cell))
                    if id(cell) not in _common:
                        yield name, cell
        elif isinstance(found, partial):
            pending += [found.func, *found.args, *found.keywords.values()]
        elif isinstance(found, MethodType):
            pending.append(found.__func__)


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
