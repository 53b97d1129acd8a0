"""Following a handler into the functions of the user's other files, which may ask for operations on its behalf."""

import functools
import inspect
import re
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from executions.handlers import snapshot
from executions.handlers.identity import call_sites, fingerprint
from executions.handlers.identity.call_sites import Scope
from executions.handlers.identity.wrappers import unwrap
from executions.handlers.plumbing import PLUMBING

# Parsing is slow, and most of what a handler can reach is its steps' work, which never touches a context.
_MAY_ASK = re.compile(rf"context|ctx|\.(?:{'|'.join(call_sites.OPERATIONS)})\(".encode())


def reach(handler: FunctionType) -> frozenset[Scope]:
    """Its own scope, and all that it can call through names that are defined or imported at the top of a file."""
    found: set[Scope] = set()
    seen, waiting = {handler}, [handler]
    while waiting:
        function = waiting.pop()
        file = call_sites.file_of(function.__code__)
        if file and (own := file.definitions.get(function.__code__.co_firstlineno)) and own not in found:
            found |= (scopes := file.reach(own))
            called = set(_functions(scopes, function.__globals__)) - seen
            seen |= called
            waiting += (other for other in called if _is_users(other, handler) and _may_ask(other.__code__.co_filename))
    return frozenset(found)


def _functions(scopes: set[Scope], module: dict[str, Any]) -> Iterator[FunctionType]:
    mentions = set().union(*(scope.mentions for scope in scopes))
    for dotted in set().union(*(scope.dotted_names for scope in scopes)):
        first, *rest = dotted.split(".")
        value: Any = module.get(first)
        # By type, and statically, so that no lazy module or object loads itself.
        while rest and issubclass(type(value), ModuleType):
            value = inspect.getattr_static(value, rest.pop(0), None)
        owners = (value if issubclass(type(value), type) else type(value)).__mro__
        methods = (member for owner in owners for name, member in vars(owner).items() if name in mentions)
        yield from filter(None, map(unwrap, (value, *methods)))


def _is_users(function: FunctionType, handler: FunctionType) -> bool:
    path, packages = function.__code__.co_filename, {str(f.__module__).partition(".")[0] for f in (function, handler)}
    return not path.startswith(PLUMBING) and (len(packages) == 1 or not fingerprint.is_installed(path))


@functools.lru_cache(maxsize=4096)
def _may_ask(path: str) -> bool:
    try:
        return bool(_MAY_ASK.search(snapshot.read(path)))
    except OSError:
        return False
