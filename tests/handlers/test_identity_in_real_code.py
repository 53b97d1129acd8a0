"""Identity in code as projects lay it out: operations in other files, and steps that grow from a lambda to a def."""

import sys

import pytest

from executions.handlers.sdk import driver
from tests.handlers.deploys import Deploys

APPROVALS = """
def notify(callback_id): ...

def manager(context):
    return context.wait_for_callback(lambda callback_id: notify("manager"))

def director(context):
    return context.wait_for_callback(lambda callback_id: notify("director"))

class Desk:
    @staticmethod
    def ask_manager(context):
        return context.wait_for_callback(lambda callback_id: notify("manager"))

    def ask_director(self, context):
        return context.wait_for_callback(lambda callback_id: notify("director"))

desk = Desk()
"""
ROUTES = """
import shop_approvals

def to_manager(context):
    return shop_approvals.manager(context)

def to_director(context):
    return shop_approvals.director(context)
"""


@pytest.fixture
def is_mismatch(engine, tmp_path, monkeypatch):
    (tmp_path / "shop_approvals.py").write_text(APPROVALS)
    (tmp_path / "shop_routes.py").write_text(ROUTES)
    monkeypatch.syspath_prepend(tmp_path)
    deploys, above = Deploys(engine, tmp_path), "import shop_approvals, shop_routes\nfrom shop_approvals import *"

    def after_deploy(old, new):
        run, handler = deploys.start(*old, above=above), deploys.load(*new, above=above).handler
        return driver.replay(handler, run.row, run.operations, None, None).is_mismatch

    yield after_deploy
    del sys.modules["shop_approvals"], sys.modules["shop_routes"]


@pytest.mark.parametrize("form", ["{}", "shop_approvals.{}", "shop_routes.to_{}", "Desk().ask_{}", "desk.ask_{}"])
def test_an_operation_in_another_file_does_not_get_its_neighbours_answer(is_mismatch, form):
    manager, director = (f"{form.format(name)}(context)" for name in ("manager", "director"))
    assert is_mismatch([manager], [director, manager])
    assert not is_mismatch([manager], [director])
    assert not is_mismatch([manager], [manager, director])


@pytest.mark.parametrize("body", ["list(map(charge, [1]))", "(lambda work: work())(lambda: charge())"])
def test_a_step_can_become_a_def_that_passes_its_old_work_on(is_mismatch, body):
    old, new = "context.step(lambda: charge())", [f"def pay(step): return {body}", "context.step(pay)"]
    assert not is_mismatch([old], new)
    assert is_mismatch([old], [*new, old])


def test_a_name_in_a_constant_says_which_step_is_which(is_mismatch):
    names, step = "FIRST, SECOND = 'ab'", "context.step(lambda: {}(), name={})".format
    assert not is_mismatch([names, step("send", "FIRST")], [names, step("send_v2", "FIRST"), step("send", "SECOND")])
