"""Finding the statements that the product prepares, which are those that go through database/sql.py."""

import ast
import sys
from contextlib import contextmanager, suppress
from importlib import import_module
from unittest import mock

from executions.database import sql
from tests.support.product import ROOT

# For each way to run one, how many arguments make up its text.
_RUNNERS = {"run": 1, "run_prepared": 1, "select": 2, "exists": 3, "any_due": 2}
_MORE_ARGUMENTS = {"run": [()], "run_prepared": [()], "select": [()], "exists": [], "any_due": [None]}


def in_source():
    """The statements whose text the source alone gives, each with its function; and the functions that have others."""
    found, unknown = {}, set()
    for path in sorted((ROOT / "executions").rglob("*.py")):
        if "sql." not in (text := path.read_text()):
            continue
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for function in ast.walk(ast.parse(text)):
            if isinstance(function, ast.FunctionDef):
                for call in filter(_runs_a_statement, ast.walk(function)):
                    try:
                        found[_text(call, function, vars(import_module(name)))] = f"{name}.{function.name}"
                    except NameError:
                        unknown.add(f"{name}.{function.name}")
    return found, unknown


def _runs_a_statement(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in {f"sql.{runner}" for runner in _RUNNERS}


def _text(call, function, module):
    names = dict(module)
    for argument in ast.walk(function.args):
        names.pop(getattr(argument, "arg", None), None)
    for line in ast.walk(function):
        if isinstance(line, ast.Assign) and isinstance(line.value, ast.Constant | ast.JoinedStr):
            with suppress(NameError):
                exec(ast.unparse(line), names)
    runner = call.func.attr
    arguments = [eval(ast.unparse(argument), names) for argument in call.args[: _RUNNERS[runner]]]
    with mock.patch.object(sql, "run", return_value=[]) as run, mock.patch.object(sql, "run_prepared", run):
        getattr(sql, runner)(*arguments, *_MORE_ARGUMENTS[runner])
    return run.call_args.args[0]


@contextmanager
def as_they_run():
    """Gives the statements that are run meanwhile, each with the functions that led to it."""
    found = {}

    def noting(runner):
        def run(statement, *parameters):
            frame, callers = sys._getframe(1), found.setdefault(statement, [])
            while frame.f_globals["__name__"] == sql.__name__:
                frame = frame.f_back
            name = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
            callers.append(f"{frame.f_globals['__name__']}.{name}")
            return runner(statement, *parameters)

        return run

    with mock.patch.multiple(sql, run=noting(sql.run), run_prepared=noting(sql.run_prepared)):
        yield found
