"""examples/documents.py, for one night of fewer documents."""

from itertools import accumulate

from examples import documents
from executions.database import clock
from executions.functions import registry
from executions.models import Event, Execution


def test_a_night_of_documents_keeps_to_every_limit_and_takes_urgent_ones_first(engine, monkeypatch):
    monkeypatch.setattr(documents, "DOCUMENTS_A_NIGHT", 36)
    handlers = documents.process_document, documents.nightly_documents
    engine.add(known for known in registry.registered if known.handler in handlers)
    (schedule,) = engine.functions["nightly_documents", "$LATEST"].spec.schedule

    night = engine.start("nightly_documents", {"time": clock.now().isoformat()})
    engine.advance(60)

    assert (schedule["cron"], night.result) == ("0 2 * * *", 36)
    rows = list(Execution.objects.filter(function="process_document").order_by("admitted_at"))
    assert [row.status for row in rows] == ["SUCCEEDED"] * 36
    calls = sorted(Event.objects.filter(type="StepStarted", name="summarize").values_list("at", flat=True))
    assert len(calls) == 36
    assert min((sixth - first).total_seconds() for first, sixth in zip(calls, calls[5:], strict=False)) >= 1
    assert [row.priority for row in rows].count(documents.URGENT) == 2
    for tenant in documents.TENANTS:
        own = [row for row in rows if row.concurrency_key == tenant]
        edges = sorted(edge for row in own for edge in ((row.admitted_at, 1), (row.ended_at, -1)))
        assert max(accumulate(change for _, change in edges)) == 2
        assert own == sorted(own, key=lambda row: -row.priority)
