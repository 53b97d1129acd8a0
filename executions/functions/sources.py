"""Where functions come from, and loading them. Only a sandbox, or a command that runs no server, loads users' code."""

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Protocol

from executions.formats.bounds import Bounds
from executions.functions import libpq_defaults, own_settings, registry
from executions.functions.registry import FunctionError, Registered, Spec, VersionId
from executions.handlers import limit, snapshot


class Source(Protocol):
    """Something that yields functions. It is pickled to reach a sandbox, and `str()` names it in messages."""

    def load(self) -> list[Registered]: ...

    def folders(self) -> list[Path]:
        """Where its code is."""


@dataclass(frozen=True)
class Code:
    """A module name or a Python file that registers functions when it is imported."""

    target: str
    working_folder: str

    def __str__(self) -> str:
        return self.target

    def load(self) -> list[Registered]:
        if self.target.endswith(".py") or os.sep in self.target:
            import_file(Path(self.working_folder, Path(self.target).expanduser()))
        else:
            if self.working_folder not in sys.path:
                sys.path.insert(0, self.working_folder)
            importlib.import_module(self.target)
        return list(registry.registered)

    def folders(self) -> list[Path]:
        """The whole folder, since a handler's helpers live beside it."""
        if (file := Path(self.working_folder, Path(self.target).expanduser())).is_file():
            return [file.parent, file.resolve().parent]
        # Only the top-level name is looked up: finding a submodule would import its package into this process.
        found = PathFinder.find_spec(self.target.partition(".")[0], [self.working_folder, *sys.path])
        if found and found.submodule_search_locations:
            return [Path(location) for location in found.submodule_search_locations]
        return [Path(found.origin).parent if found and found.origin else Path(self.working_folder)]


def code(target: str) -> Code:
    return Code(target.strip(), os.getcwd())


def import_file(path: Path) -> ModuleType:
    """Import a file as Lambda would, with its folder first on the path."""
    path = snapshot.resolve(path)
    if not snapshot.is_file(path):
        raise FunctionError(f"There is no file {path}.")
    sys.path.insert(0, str(path.parent))
    name = path.stem
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"{name}_{len(sys.modules)}"
    own_settings.check_source(snapshot.read(path), str(path))
    module = ModuleType(name)
    loader = SourceFileLoader(name, str(path))
    module.__file__, module.__spec__ = str(path), importlib.util.spec_from_loader(name, loader)
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def load(source: Source) -> list[Registered]:
    """The source's functions, or a FunctionError that says which source failed and where."""
    try:
        with libpq_defaults.pinned(), own_settings.refused():
            functions = source.load()
    except FunctionError as error:
        raise FunctionError(f"Cannot load {source}: {error}") from None
    except (Exception, SystemExit) as error:
        ours = (__file__, importlib.__file__, contextlib.__file__)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename not in ours and not frame.filename.startswith("<frozen")]
        report = "".join([*traceback.format_list(theirs), *traceback.format_exception_only(error)])
        raise FunctionError(f"Cannot load {source}:\n{report.rstrip()}") from None
    seen: dict[VersionId, Registered] = {}
    for function in functions:
        if (first := seen.setdefault(function.spec.version_id, function)) is not function:
            raise _twice(function.spec, first.origin, function.origin)
    return functions


@dataclass(frozen=True)
class Deployed:
    """A function that this process can run, and where a sandbox finds it."""

    spec: Spec
    source: Source
    origin: str
    # Those that the source declared as it was imported, in the process that makes this record.
    limits: frozenset[tuple[str, Bounds]] = field(default_factory=lambda: frozenset(limit.declared))


def combine(found: Iterable[Deployed]) -> dict[VersionId, Deployed]:
    """One entry for each name and version. Two sources that import the same declaration are no conflict."""
    functions: dict[VersionId, Deployed] = {}
    aliases: dict[tuple[str, str], str] = {}
    for function in found:
        spec = function.spec
        first = functions.setdefault(spec.version_id, function)
        if first.origin != function.origin:
            raise _twice(spec, first.origin, function.origin)
        for alias in spec.aliases:
            if aliases.setdefault((spec.name, alias), spec.version) != spec.version:
                raise FunctionError(f"Function {spec.name!r}: two versions claim the alias {alias!r}.")
    return functions


def _twice(spec: Spec, first: str, second: str) -> FunctionError:
    version = "" if spec.version == "$LATEST" else f" version {spec.version}"
    return FunctionError(f"Function {spec.name!r}{version} is registered twice: at {first} and at {second}.")
