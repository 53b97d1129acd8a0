"""Reading a source file for the places that ask for operations, and digesting what each of them runs.

It reads the syntax tree, which unlike bytecode is the same on every Python version.
"""

import ast
import builtins
import functools
import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType

from executions.handlers import snapshot

# For each call that asks for an operation: the position and keyword of the arguments that say which one it is.
OPERATIONS: dict[str, list[tuple[int | None, str]]] = {
    "step": [(0, "func"), (1, "name")],
    "wait_for_condition": [(0, "check"), (2, "name")],
    "wait_for_callback": [(0, "submitter"), (1, "name")],
    "run_in_child_context": [(0, "func"), (1, "name")],
    "map": [(1, "func"), (2, "name")],
    "parallel": [(0, "functions"), (1, "name")],
    "invoke": [(0, "function_name"), (2, "name")],
    "wait_for_signal": [(0, "names"), (None, "name")],
    "request_approval": [(1, "title"), (None, "group"), (None, "name")],
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(eq=False)
class Scope:
    """A function, a lambda, a class, or an assignment at the top of the file."""

    sites: Counter[str] = field(default_factory=Counter)  # by digest
    mentions: set[str] = field(default_factory=set)
    dotted_names: set[str] = field(default_factory=set)
    nested: list["Scope"] = field(default_factory=list)
    local_functions: dict[str, ast.AST] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Site:
    """An expression that gives an operation its code."""

    digest: str
    label: str
    line: int
    scope: Scope
    names: tuple[str, ...] = ()  # every name in it
    inline: bool = True  # it spells the code out, where a variable would only hold it


class SourceFile:
    def __init__(self, text: bytes) -> None:
        tree = ast.parse(text)
        self.code = set(_nested_code(compile(tree, "", "exec", dont_inherit=True)))
        self.calls: dict[tuple[int | None, int | None], Site] = {}  # by the line and column where the call ends
        self.definitions: dict[int, Scope] = {}  # by first line
        self._lambdas: dict[int, list[tuple[ast.Lambda, Site]]] = defaultdict(list)
        self._named: dict[str, list[Scope]] = defaultdict(list)
        for statement in tree.body:
            scope = Scope()
            for target in getattr(statement, "targets", None) or [getattr(statement, "target", None)]:
                if isinstance(target, ast.Name):
                    self._named[target.id].append(scope)
            self._visit(statement, scope, counting=True)

    def _visit(self, node: ast.AST, scope: Scope, *, counting: bool) -> None:
        """Any lambda, or function mentioned without being called, may reach an operation through a helper."""
        claimed: list[ast.AST] = []
        if isinstance(node, _DEFINITIONS):
            scope.local_functions[node.name] = node
            scope.nested.append(scope := Scope())
            self._named[node.name].append(scope)
            self.definitions[min(part.lineno for part in (node, *node.decorator_list))] = scope
        elif isinstance(node, ast.Call):
            arguments = _identifying_arguments(node)
            claimed = [node.func, *arguments] if _dotted(node.func) else [*arguments]
            if arguments:
                site = self.calls[node.end_lineno, node.end_col_offset] = _site(arguments, scope, _last_name(node.func))
                scope.sites[site.digest] += 1
        elif isinstance(node, ast.Lambda):
            self._lambdas[node.lineno].append((node, site := _site([node], scope)))
            scope.sites[site.digest] += counting
            scope.nested.append(scope := Scope(local_functions=scope.local_functions))
            self.definitions.setdefault(node.lineno, scope)
            counting = False
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            scope.mentions.add(name := _last_name(node))
            scope.dotted_names.add(_dotted(node))
            scope.sites[digest([name])] += counting
            counting = False
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope, counting=counting and child not in claimed)

    def lambda_site(self, code: CodeType) -> Site | None:
        """Of the lambdas on its line, the innermost that holds all its instructions."""
        ends = [(line, column) for _, line, _, column in code.co_positions() if line and column]
        for node, site in reversed(self._lambdas.get(code.co_firstlineno, [])):
            start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
            if all(start < position <= end for position in ends):
                return site
        return None

    def reach(self, scope: Scope) -> set[Scope]:
        """The scope and all that it can call in this file, which leaves out other functions and versions."""
        found, waiting = {scope}, [scope]
        while waiting:
            current = waiting.pop()
            named = (other for name in current.mentions for other in self._named.get(name, ()))
            waiting += (new := {*current.nested, *named} - found)
            found |= new
        return found


_parse = functools.lru_cache(maxsize=256)(SourceFile)
_last_matching: dict[str, SourceFile] = {}
_parsing = threading.Lock()  # a map's branches all arrive at once, and one parse serves them


def file_of(code: CodeType) -> SourceFile | None:
    """None if there is no source, or if a deploy replaced it after this code was loaded and before it was read."""
    with _parsing:
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if code in (read := _parse(snapshot.read(code.co_filename))).code:
                _last_matching[code.co_filename] = read
        file = _last_matching.get(code.co_filename)
    return file if file and code in file.code else None


def digest(words: Iterable[str]) -> str:
    return hashlib.blake2b(ascii(sorted(set(words))).encode(), digest_size=5).hexdigest()


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _identifying_arguments(call: ast.Call) -> list[ast.expr]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    given = [
        call.args[position] if position is not None and position < len(call.args) else keywords.get(keyword)
        for position, keyword in OPERATIONS.get(_last_name(call.func), [])
    ]
    return [argument for argument in given if argument] if given and given[0] else []


def _site(arguments: list[ast.expr], scope: Scope, operation: str = "step") -> Site:
    code = arguments[0]
    nodes = [node for argument in arguments for node in _in_order(argument)]
    names = tuple(dict.fromkeys(_last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)))
    called = [*_passed(code), *_called(nodes)]
    label = next(filter(_is_telling, called), "")
    if isinstance(code, ast.Name) and code.id in scope.local_functions:  # its name may be used again for another
        nodes += _in_order(scope.local_functions[code.id])
        called += _called(nodes)
    literals = [ascii(node.value) for node in nodes if isinstance(node, ast.Constant) and node.value is not None]
    literals += (f"={name}" for name in map(_dotted, arguments[1:]) if name)  # as in name=CHARGE
    if operation != "step":  # a map of `work` is not a step of `work`
        called.append(f"as {operation}")
    inline = isinstance(code, ast.Lambda | ast.Call)
    return Site(digest(called + literals), ".".join(label.split(".")[-2:]), code.lineno, scope, names, inline)


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)):  # a docstring
            yield from _in_order(child)


def _called(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Call):
            function = node.args[0] if _last_name(node.func) == "partial" and node.args else node.func
            if name := _dotted(function) or (_last_name(function) and f".{_last_name(function)}"):
                yield name
            for code in _identifying_arguments(node)[:1]:
                yield from _passed(code)


def _passed(code: ast.expr) -> list[str]:
    """What an operation will call, as in `step(charge)` or `parallel([charge, ship])`."""
    members = code.elts if isinstance(code, ast.List | ast.Tuple) else [code]
    return [name for member in members if (name := _dotted(member))]


def _is_telling(name: str) -> bool:
    """In `str(charge(order).json())`, only `charge` tells a reader what the step is for."""
    return not (name.startswith(".") or hasattr(builtins, name) or name.rpartition(".")[2] in (*OPERATIONS, "wait"))


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value)) and f"{owner}.{node.attr}"
    return _last_name(node)


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
