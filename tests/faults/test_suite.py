"""A short run of the fault suite, and proof that its audit notices when a rule of the engine is missing."""

import signal

import pytest

from tests.faults import audit, driver, faults, sabotage
from tests.faults.site import Site, this_set_up
from tests.faults.traffic import Traffic
from tests.support.waiting import eventually


def test_every_kind_of_fault_is_survived(tmp_path):
    with Site(tmp_path, this_set_up()) as site:
        report = driver.run(site, seed=1, executions=150, fault_count=14)

    assert report.problems == []
    assert len(report.traffic.started) == 150
    assert {entry["shared"] for entry in site.ledger.entries()} == {False, True}
    assert len(report.faults) == len(faults.FAULTS[site.set_up])


def _zombie_reports_first(site):
    """An invocation that has lost its lease finishes a step while its successor is running the same step."""
    with Traffic(site, seed=0) as traffic:
        execution_id = traffic.start("order", {"n": 1, "gated": "reserve"})
        zombie = site.ledger.await_run("reserve")
        eventually(lambda: site.query("SELECT 1 FROM executions_operation"), what="the step's start to be recorded")
        site.running[site.owner(zombie)].process.send_signal(signal.SIGUSR1)  # see settings.py
        successor = site.ledger.await_run("reserve", number=2)

        site.ledger.open("reserve-1")
        site.ledger.await_run("reported reserve")
        site.ledger.open("reserve-2")
        site.ledger.open("renewals")
        traffic.settle()
    assert (zombie["invocation"], successor["invocation"], zombie["execution"]) == (1, 2, execution_id)
    return audit.problems(site, traffic)


def _answer_arrives_during_a_siblings_step(site):
    with Traffic(site, seed=0, answers=False) as traffic:
        traffic.start("race", {"n": 1, "gated": "remind"})
        callback = site.ledger.await_run("ask submitter")["callback"]
        site.ledger.await_run("suspended ask")
        assert traffic.answer(callback) == "taken"
        site.ledger.open("remind-1")
        traffic.settle()
    return audit.problems(site, traffic)


@pytest.mark.parametrize(
    ("scene", "rule", "complaint"),
    [
        (_zombie_reports_first, "fencing", "ran again after the run whose result was checkpointed"),
        (_answer_arrives_during_a_siblings_step, "wake-up", "it sleeps on"),
    ],
    ids=["fencing", "wake-up"],
)
@pytest.mark.parametrize("switched_off", [False, True], ids=["on", "off"])
def test_the_audit_fails_exactly_when_a_rule_is_off(tmp_path, scene, rule, complaint, switched_off):
    environment = {sabotage.VARIABLE: rule * switched_off, sabotage.LATE_BRANCHES: "yes"}
    with Site(tmp_path, this_set_up(), environment=environment) as site:
        problems = scene(site)

    if switched_off:
        assert any(complaint in problem for problem in problems), problems
    else:
        assert problems == []
