"""Two approvers answer one request at the same moment, each on a database connection of their own."""

import threading

import pytest

from executions.engine import writer
from executions.models import AuditEntry, Event
from tests.support.browser import signed_in
from tests.support.threads import in_thread
from tests.views.scenes import text_of


@pytest.mark.parametrize("second_decision", ["approve", "reject"])
def test_exactly_one_answer_counts_and_the_other_is_told_whose(engine, scenes, monkeypatch, second_decision):
    run = scenes.approval(schema={"properties": {"amount": {"type": "integer"}}})
    (id,) = run.callbacks
    answers = {"first": ("approve", 40), "second": (second_decision, 95_000)}
    clients = {name: signed_in("approver", name) for name in answers}
    both_have_read, held, write = threading.Barrier(2, timeout=60), set(), writer.write

    def write_together(change):
        """Neither writes until both have found the request waiting."""
        if threading.get_ident() not in held:
            held.add(threading.get_ident())
            both_have_read.wait()
        return write(change)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "write", write_together)
        sent = {
            name: in_thread(clients[name].post, "/approvals/", {decision: id, "shown": id, f"{id}-value0": amount})
            for name, (decision, amount) in answers.items()
        }
        pages = {name: text_of(future.result(60)) for name, future in sent.items()}
    engine.settle()

    winner = run.result["by"]
    (loser,) = answers.keys() - {winner}
    decision, amount = answers[winner]
    verb = "approved" if decision == "approve" else "rejected"
    assert run.result["values"] == ({"amount": amount} if decision == "approve" else None)
    assert f"You {verb} this" in pages[winner]
    assert f"{winner} already {verb} this" in pages[loser]
    assert list(AuditEntry.objects.exclude(action="start").values_list("actor", "action")) == [(winner, decision)]
    assert Event.objects.filter(type="CallbackSucceeded").count() == 1
