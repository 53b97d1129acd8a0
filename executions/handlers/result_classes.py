"""Finding the class of a stored result again, by its name.

The name is stored text, so it only chooses among classes and import statements that the user's code already has.
"""

import ast
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from executions.handlers import Handler, snapshot
from executions.handlers.identity import fingerprint

_LOCAL = ".<locals>."


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


class ResultClasses:
    """For one invocation, since a class that the handler's body defines is a new one in each."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._found: dict[str, type] = {}

    def can_find(self, kind: type) -> bool:
        return self.find(name_of(kind), imports=False) is kind

    def find(self, name: str, *, imports: bool = True) -> type | None:
        if name not in self._found:
            module, _, qualname = name.partition(":")
            found = self._look_up(module, qualname)
            if found is None and imports and self._import_as_the_code_does(module):
                found = self._look_up(module, qualname)
            if found is None:
                return None
            self._found[name] = found
        return self._found[name]

    def _look_up(self, module: str, qualname: str) -> type | None:
        handler = inspect.unwrap(self._handler)
        if _LOCAL in qualname:
            # Replay runs the handler and the functions around it again, but not a finished step's body.
            scope = qualname.rpartition(_LOCAL)[0] + _LOCAL
            is_defined_again = f"{getattr(handler, '__qualname__', '')}{_LOCAL}".startswith(scope)
            return _newest(module, qualname) if is_defined_again and module == handler.__module__ else None
        # The handler's own globals have a class that has moved to another module since.
        namespaces = getattr(sys.modules.get(module), "__dict__", {}), getattr(handler, "__globals__", {})
        return next(filter(None, (_member(namespace, qualname) for namespace in namespaces)), None)

    def _import_as_the_code_does(self, module: str) -> bool:
        """Replay skips a finished step, and with it any import statement in its body."""
        own_package = str(inspect.unwrap(self._handler).__module__).partition(".")[0]
        written = {name for loaded in fingerprint.users_modules(own_package) for name in _imports(loaded)}
        wanted = sorted(name for name in written if f"{module}.".startswith(f"{name}."))
        for name in wanted:
            with suppress(ImportError):
                importlib.import_module(name)
        return bool(wanted)


def _member(namespace: Any, qualname: str) -> type | None:
    """Reads dictionaries only, so that no `__getattr__` or property runs."""
    for part in qualname.split("."):
        found = namespace.get(part)
        if not issubclass(type(found), type):
            return None
        namespace = vars(found)
    return found


def _newest(module: str, qualname: str) -> type | None:
    waiting: list[type] = [object]
    seen, found = set(), None
    while waiting:
        subclasses: list[type] = type.__subclasses__(waiting.pop())  # in the order of their definition
        for kind in subclasses:
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                if kind.__qualname__ == qualname and kind.__module__ == module:
                    found = kind
    return found


def _imports(module: ModuleType) -> Iterator[str]:
    """The modules that its import statements can name, wherever in the file they are."""
    with suppress(OSError, SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(snapshot.read(str(module.__file__)))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield (base := resolve_name("." * node.level + (node.module or ""), module.__package__))
                yield from (f"{base}.{alias.name}" for alias in node.names)
