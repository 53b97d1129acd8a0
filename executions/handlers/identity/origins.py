"""Where in a handler's code an operation comes from. Each place is read once in a process, and then remembered."""

import functools
import inspect
import itertools
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from executions.handlers import Handler
from executions.handlers.identity import call_sites, fingerprint
from executions.handlers.identity.call_sites import Scope, Site, SourceFile
from executions.handlers.plumbing import PLUMBING

# The variables in which the SDK's wrappers, and ours, hold the user's function.
_WRAPPED = ("func", "function", "submitter")
_MOST_WRAPPERS = 20


@dataclass(frozen=True)
class Origin:
    source: str = ""  # such as shop/orders.py:12
    label: str = ""
    # Usually one. A function that reaches its operation through a helper has its own, then the helper's.
    digests: tuple[str, ...] = ()
    call_sites: Counter[str] = field(default_factory=Counter)  # by digest, in the code that the handler can reach

    @functools.cached_property
    def digest(self) -> str:
        return ".".join(self.digests)

    def aimed_at(self, target: str) -> "Origin":
        """With an invoke's function or an approval's group, which may be known only as the handler runs."""
        return replace(self, digests=(*self.digests, call_sites.digest([target]))) if self.digests else self


class _Call:
    """One place in a user's code that calls the SDK."""

    def __init__(self, frame: FrameType) -> None:
        code = self.code = frame.f_code  # held, so that its id is not used again
        self.source = _source(code, frame.f_globals, frame.f_lineno)
        self.file = call_sites.file_of(code)
        _, line, _, column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        self.site = self.file.calls.get((line, column)) if self.file else None
        # The variables through which this call may be given a function: a helper's parameters, or one that it calls.
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        names, called = (self.site.names, self.site.label) if self.site else ((), "")
        self.variables = [name for name in names if name in parameters or (name in local and name == called)]
        self.origins: dict[int, tuple[CodeType | None, Origin]] = {}  # by the id of the code that was passed in

    def passed_in(self, frame: FrameType, function: Any) -> FunctionType | None:
        """The function that this call is given in a variable, if the call itself does not name it."""
        site = self.site
        candidates = [] if site and site.inline else [function]
        if self.variables:
            candidates += map(frame.f_locals.get, self.variables)
        for candidate in candidates:
            if callable(candidate) and (found := unwrap(candidate)) and not (site and found.__name__ in site.names):
                return found
        return None


class Origins:
    """Of the operations of one handler."""

    def __init__(self, function: FunctionType | None) -> None:
        file = call_sites.file_of(function.__code__) if function else None
        scope = file.definitions.get(function.__code__.co_firstlineno) if function and file else None
        self._reach = frozenset(file.reach(scope) if file and scope else ())
        self.fingerprint = fingerprint.of(function)
        self._calls: dict[tuple[int, int], _Call] = {}

    def of_caller(self, function: Any) -> Origin:
        """For the operation that this thread is asking for, which runs `function` if it runs any."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(PLUMBING):
            frame = frame.f_back
        place = id(frame.f_code), frame.f_lasti
        call = self._calls.get(place) or self._calls.setdefault(place, _Call(frame))
        passed = call.passed_in(frame, function) if function is not None else None
        code = passed.__code__ if passed else None
        if id(code) not in call.origins:
            call.origins[id(code)] = code, self._origin(call, passed)
        return call.origins[id(code)][1]

    def _origin(self, call: _Call, passed: FunctionType | None) -> Origin:
        site, source = call.site, call.source
        scopes = self._reach | _reach(call.file, site)
        label, digests = (site.label, [site.digest]) if site else ("", [])
        inner = None
        if passed and passed.__name__ != "<lambda>":
            inner = passed.__name__, call_sites.digest([passed.__name__])
        elif passed and (file := call_sites.file_of(passed.__code__)) and (own := file.lambda_site(passed.__code__)):
            inner = own.label, own.digest
            scopes |= _reach(file, own)
            source = _source(passed.__code__, passed.__globals__, own.line)
        if call.file is None or (passed and not inner):  # half a digest would look like other code
            return Origin(source, inner[0] if inner else label)
        counted = _count(scopes)
        if inner:
            digests.insert(0 if counted[inner[1]] else len(digests), inner[1])
            label = inner[0] if not label or label in call.variables else label
        return Origin(source, label[:120], tuple(digests), counted)


_of_function = functools.lru_cache(maxsize=1024)(Origins)


def of_handler(handler: Handler) -> Origins:
    return _of_function(unwrap(handler))


@functools.lru_cache(maxsize=1024)
def _count(scopes: frozenset[Scope]) -> Counter[str]:
    counted: Counter[str] = Counter()
    for scope in scopes:
        counted.update(scope.sites)
    return counted


def _reach(file: SourceFile | None, site: Site | None) -> set[Scope]:
    return file.reach(site.scope) if file and site else set()


def unwrap(function: Any) -> FunctionType | None:
    """The user's own function inside partials, methods and wrappers."""
    for _ in range(_MOST_WRAPPERS):
        # By type, because isinstance() would make a lazy object load itself.
        if type(function) is functools.partial:
            function = function.func
        elif type(function) is MethodType:
            function = function.__func__
        elif type(function) is not FunctionType:
            if (function := inspect.getattr_static(function, "__wrapped__", None)) is None:
                return None
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif function.__code__.co_filename.startswith(PLUMBING):
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            function = next((cell.cell_contents for name, cell in cells if name in _WRAPPED), None)
        else:
            return function
    return None


def _source(code: CodeType, module: dict[str, Any], line: int) -> str:
    """The file's path from where it is imported, which is the same on every machine."""
    path = PurePath(code.co_filename)
    depth = str(module.get("__name__")).count(".") + 1 + (path.stem == "__init__")
    return f"{'/'.join(path.relative_to(path.anchor).parts[-depth:])}:{line}"
