"""The user's Python files as they were when the worker started, so that a deploy in place cannot mix two versions.

The copies are in one nameless file, which every process of the worker inherits. It holds the contents of the files and,
after each addition, an index of what was added. Additions are all made at start-up, by one process at a time.
"""

import io
import linecache
import marshal
import os
import struct
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
    SourcelessFileLoader,
)
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

# For each folder on the import path, nearest first. A working folder can be as large as a home directory.
_MOST_ENTRIES = 50_000
_SIZES = struct.Struct("QQ")  # of an addition's contents, and of its index
_STANDARD_LIBRARY = os.path.dirname(sysconfig.get_path("stdlib") + os.sep)
_INSTALLED = ("site-packages", "dist-packages")
# The only folder that Lambda can write to. Handlers put it on the path to import what they download or generate.
_SCRATCH = "/tmp"
Stamp = tuple[int, int, int]

_file: int | None = None
_copies: dict[str, tuple[int, int, Stamp]] = {}  # by path: where in the file, how long, and what was copied
_folders: dict[str, str] = {}  # by path: the real path
_read_to = 0


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY + os.sep) or any(name in path for name in _INSTALLED)


def read(path: str | Path) -> bytes:
    """From the disk if there is no copy."""
    if _file is None or not (copy := _copies.get(os.path.abspath(path))):
        return Path(path).read_bytes()
    return os.pread(_file, copy[1], copy[0])


def stamp(path: str | Path) -> Stamp:
    """Changes whenever what `read` returns does."""
    copy = _copies.get(os.path.abspath(path))
    return copy[2] if copy else _stamp_on_disk(path)


def is_file(path: Path) -> bool:
    return os.path.abspath(path) in _copies or path.is_file()


def resolve(path: Path) -> Path:
    """A deploy may have pointed a link on the way at another release."""
    if not path.is_symlink() and (folder := _folders.get(os.path.abspath(path.parent))):
        return Path(folder, path.name)
    return path.resolve()


def use(file: int) -> None:
    """Have this process, and those forked from it, import from the copies."""
    global _file
    _file = file
    catch_up()
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if not (copy := _copies.get(os.path.abspath(loader.path))):
            return from_disk(loader, name)
        # Cached bytecode spares the compiling. The second look is for a file that changed while it was being read.
        with suppress(OSError, SyntaxError):
            if _stamp_on_disk(loader.path) == copy[2]:
                code = from_disk(loader, name)
                if _stamp_on_disk(loader.path) == copy[2]:
                    return code
        return loader.source_to_code(read(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.path_hooks.insert(0, _Finder)
    _show_lines_of_copies()


def _show_lines_of_copies() -> None:
    """Stack traces and `inspect.getsource` would otherwise quote whatever now stands at those lines on the disk."""
    from_disk = linecache.updatecache

    def updatecache(filename: str, module_globals: dict[str, Any] | None = None) -> list[str]:
        if filename in _copies:
            with suppress(SyntaxError, UnicodeError):
                text = decode_source(read(filename))
                lines = io.StringIO(text.removesuffix("\n") + "\n").readlines()
                linecache.cache[filename] = (len(text), None, lines, filename)  # with no time, it is never checked
                return lines
        return from_disk(filename, module_globals)

    linecache.updatecache = updatecache


def catch_up() -> None:
    """Take in what other processes have added."""
    global _read_to
    while _file is not None and (sizes := os.pread(_file, _SIZES.size, _read_to)):
        contents, index = _SIZES.unpack(sizes)
        if not index:
            return  # an addition that was never finished
        copies, folders = marshal.loads(os.pread(_file, index, _read_to + _SIZES.size + contents))
        _copies.update(copies)
        _folders.update(folders)
        _read_to += _SIZES.size + contents + index
        for folder in folders:
            sys.path_importer_cache.pop(folder, None)


def add(folders: Iterable[str | Path]) -> None:
    """Copy the modules in these folders and below them, unless that has been done."""
    if _file is None:
        return
    found: dict[str, str] = {}
    copies, end = {}, _read_to + _SIZES.size
    for root in map(os.path.abspath, folders):
        for name in dict.fromkeys((os.path.realpath(root), root)):
            for path in _modules_under(name, found):
                with suppress(OSError):
                    copied, content = _stamp_on_disk(path), Path(path).read_bytes()
                    copies[path] = (end, len(content), copied)
                if path in copies:
                    end += os.pwrite(_file, content, end)
    if found:
        index = os.pwrite(_file, marshal.dumps((copies, found)), end)
        os.pwrite(_file, _SIZES.pack(end - _read_to - _SIZES.size, index), _read_to)
        catch_up()


def add_what_is_importable() -> None:
    """The user's folders on the import path, and the packages that were found in some other way."""
    folders = [entry for entry in sys.path if os.path.normpath(entry) not in (_STANDARD_LIBRARY, _SCRATCH)]
    for name, module in sys.modules.copy().items():
        if "." not in name and isinstance(module, ModuleType):
            folders += object.__getattribute__(module, "__dict__").get("__path__") or ()  # wakes no lazy module
    add(folder for folder in folders if not is_installed(str(folder)))


def _modules_under(root: str, found: dict[str, str]) -> Iterable[str]:
    waiting, entries = deque([root]), 0
    while waiting and entries < _MOST_ENTRIES:
        folder = waiting.popleft()
        if folder in _folders or folder in found:
            continue
        with suppress(OSError):
            listing = list(os.scandir(folder))
            if folder != root and any(entry.name == "pyvenv.cfg" for entry in listing):
                continue
            found[folder], entries = os.path.realpath(folder), entries + len(listing)
            for entry in listing:
                if entry.name.endswith(".py") and entry.is_file():
                    yield entry.path
                elif _may_be_a_package(entry):
                    waiting.append(entry.path)


def _may_be_a_package(entry: os.DirEntry[str]) -> bool:
    if not entry.name.isidentifier() or entry.name in ("__pycache__", "node_modules") or not entry.is_dir():
        return False
    # A link or a mount can lead anywhere, such as back up the tree or into /proc.
    leads_away = entry.is_symlink() or os.path.ismount(entry.path)
    return not leads_away or os.path.isfile(os.path.join(entry.path, "__init__.py"))


def _stamp_on_disk(path: str | Path) -> Stamp:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_ctime_ns


class _Finder(FileFinder):
    """For one folder. It finds a module that has since been moved or deleted, and then whatever is on the disk."""

    def __init__(self, path: str) -> None:
        if os.path.abspath(path) not in _folders:
            raise ImportError("There is no copy of this folder.", path=path)
        loaders = (ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"])
        super().__init__(os.path.abspath(path), *loaders, (SourcelessFileLoader, BYTECODE_SUFFIXES))

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = os.path.join(self.path, fullname.rpartition(".")[2])
        on_disk = super().find_spec(fullname, target)
        if on_disk and isinstance(on_disk.loader, ExtensionFileLoader):
            return on_disk
        for path, below in ((os.path.join(stem, "__init__.py"), [stem]), (f"{stem}.py", None)):
            if path in _copies:
                loader = SourceFileLoader(fullname, path)
                return spec_from_file_location(fullname, path, loader=loader, submodule_search_locations=below)
        if on_disk is None and stem in _folders:
            on_disk = ModuleSpec(fullname, None)
            on_disk.submodule_search_locations = [stem]  # part of a namespace package
        return on_disk
