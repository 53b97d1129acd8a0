"""Refusing a handler that brings Django settings of its own.

A sandbox has Django set up before the handler is imported, and a process has only one set of settings. The handler's
would be ignored without a word, and its queries would go to the engine's database.
"""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from django.conf import ENVIRONMENT_VARIABLE, settings

from executions.functions.registry import FunctionError
from executions.handlers import snapshot

_INSTALLED = tuple(
    folder + os.sep for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
_OUR_PACKAGES = ("durable_admin", "executions")  # which are not among the installed ones when run from a checkout


@contextmanager
def refused() -> Iterator[None]:
    """Around loading a handler. Modules that it imports later are checked too."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    try:
        yield
    finally:
        # Also after a failed import, whose cause this would be.
        module = os.environ.get(ENVIRONMENT_VARIABLE)
        if module and not _is_in_our_project(module) and not isinstance(sys.exception(), FunctionError):
            raise _refusal(f"It sets {ENVIRONMENT_VARIABLE} to {module}")


def check_variable(module: str, where: str) -> None:
    if module != settings.SETTINGS_MODULE or not _is_in_our_project(module):
        raise _refusal(f"{where} sets {ENVIRONMENT_VARIABLE} to {module}")


def check_source(source: bytes, filename: str) -> None:
    """Before the code runs, since it may query at import, or set Django up only when it is first invoked."""
    if ENVIRONMENT_VARIABLE.encode() not in source and b"settings.configure(" not in source:
        return
    for node in _nodes(ast.parse(source, filename)):
        where = f"Line {getattr(node, 'lineno', 1)} of {filename}"
        match node:
            case ast.Assign([ast.Subscript(owner, ast.Constant("DJANGO_SETTINGS_MODULE"))], value):
                if _is_environ(owner):
                    check_variable(_module_in(value), where)
            case ast.Call(ast.Attribute(attr="setdefault"), [ast.Constant("DJANGO_SETTINGS_MODULE"), value]):
                # A project's scripts name its default settings, and expect the variable to override them.
                if not _is_in_our_project(_module_in(value)):
                    check_variable(_module_in(value), where)
            case ast.Call(ast.Attribute(owner, "configure")):
                if b"django" in source and ast.unparse(owner) in ("settings", "conf.settings", "django.conf.settings"):
                    raise _refusal(f"{where} calls settings.configure()")


def _nodes(node: ast.AST) -> Iterator[ast.AST]:
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _nodes(child)


def _is_environ(mapping: ast.expr) -> bool:
    """A copy of the environment, made for another process, may name any settings."""
    return ast.unparse(mapping).rpartition(".")[2] == "environ"


def _module_in(value: ast.expr) -> str:
    """The module's name as far as it is written out, as in f"shop.settings.{stage}"."""
    written = value.values[0] if isinstance(value, ast.JoinedStr) and value.values else value
    return str(written.value) if isinstance(written, ast.Constant) else ast.unparse(value)


def _is_in_our_project(module: str) -> bool:
    package = module.partition(".")[0]
    if package != (settings.SETTINGS_MODULE or "").partition(".")[0]:
        return False
    # Many projects call theirs `config` or `settings`, so the name alone does not say that it is the same one.
    found, loaded = PathFinder.find_spec(package), getattr(sys.modules[package], "__file__", None)
    return not (found and found.origin and loaded) or os.path.samefile(found.origin, loaded)


def _refusal(cause: str) -> FunctionError:
    return FunctionError(
        f"{cause}, but this worker runs Django with {settings.SETTINGS_MODULE}, so the handler's queries would go to "
        "the worker's database. Install Durable Admin in the handler's Django project and run the worker from there, "
        "or run the handler in a process of its own and declare it with register_remote."
    )


class _Finder:
    """Finds modules as Python does, and checks each of the user's own before it is run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        file = (spec and spec.origin) or ""
        is_users = not file.startswith(_INSTALLED) and name.partition(".")[0] not in _OUR_PACKAGES
        if is_users and file.endswith(".py") and snapshot.is_file(Path(file)):
            check_source(snapshot.read(file), file)
        return spec
