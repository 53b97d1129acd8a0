"""Where in a handler's code an operation comes from. Each place is read once in a process, and then remembered."""

import functools
import itertools
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType
from typing import Any

from executions.handlers import Handler
from executions.handlers.identity import call_sites, fingerprint, imported
from executions.handlers.identity.call_sites import Scope, Site, SourceFile
from executions.handlers.identity.wrappers import unwrap
from executions.handlers.plumbing import PLUMBING


@dataclass(frozen=True, eq=False)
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
        return _aimed_at(self, target) if self.digests else self


@functools.lru_cache(maxsize=1024)
def _aimed_at(origin: Origin, target: str) -> Origin:
    return replace(origin, digests=(*origin.digests, call_sites.digest([target])))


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
        self._reach = imported.reach(function) if function else frozenset()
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
            call.origins[id(code)] = code, self._origin(call, passed, unwrap(function))
        return call.origins[id(code)][1]

    def _origin(self, call: _Call, passed: FunctionType | None, body: FunctionType | None) -> Origin:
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
        counted = _count(scopes - _inside(body))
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


def _inside(body: FunctionType | None) -> set[Scope]:
    """What an operation's own `def` mentions is its work, as in `retry(charge)`, and no other operation's call site."""
    if body is None or body.__name__ == "<lambda>" or not (file := call_sites.file_of(body.__code__)):
        return set()
    scope = file.definitions.get(body.__code__.co_firstlineno)
    return {scope, *scope.nested} if scope else set()


def _source(code: CodeType, module: dict[str, Any], line: int) -> str:
    """The file's path from where it is imported, which is the same on every machine."""
    path = PurePath(code.co_filename)
    depth = str(module.get("__name__")).count(".") + 1 + (path.stem == "__init__")
    return f"{'/'.join(path.relative_to(path.anchor).parts[-depth:])}:{line}"
