"""A digest of the source that a handler was loaded from, which shows whether a deploy came between two invocations."""

import functools
import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FunctionType, ModuleType

from executions.handlers import snapshot

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_OURS = ("executions", "durable_admin", "__main__", "__mp_main__")


def of(handler: FunctionType | None) -> str:
    """Empty if the handler has no source file. Taken before its first invocation, which may import more."""
    if handler is None or not (own := _contents(handler.__code__.co_filename)):
        return ""
    modules = users_modules(str(handler.__module__).partition(".")[0])
    files = {own, *(_contents(inspect.getattr_static(module, "__file__")) for module in modules)}
    whole = f"{handler.__qualname__}:{handler.__code__.co_firstlineno}:{sorted(files)}"
    return hashlib.blake2b(whole.encode(), digest_size=5).hexdigest()


def users_modules(own_package: str) -> Iterator[ModuleType]:
    """Those that are loaded, less the standard library and installed packages other than the handler's own."""
    for name, module in sys.modules.copy().items():
        package = name.partition(".")[0]
        if package in _OURS or package in sys.stdlib_module_names:
            continue
        path = inspect.getattr_static(module, "__file__", None)  # getattr() would make a lazy module load itself
        if isinstance(path, str) and path.endswith(".py") and (package == own_package or not is_installed(path)):
            yield module


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def _contents(path: str) -> str:
    try:
        return _digest(path, snapshot.stamp(path))
    except OSError:
        return ""


@functools.cache
def _digest(path: str, stamp: snapshot.Stamp) -> str:
    return hashlib.blake2b(snapshot.read(path), digest_size=16).hexdigest()
