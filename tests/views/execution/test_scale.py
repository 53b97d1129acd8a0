"""Pages cost the same number of queries, and are about the same size, however much there is."""

import pytest
from django.db import connection
from django.db.models import Max
from django.test.utils import CaptureQueriesContext

from executions.database.rows import clone
from executions.models import Operation
from tests.support.runs import Run
from tests.views.scenes import url


def opened(client, address):
    with CaptureQueriesContext(connection) as queries:
        page = client.get(address)
    assert page.status_code == 200
    return len(queries), len(page.content)


def grow(run, like, total):
    """Copies of one operation, because running ten thousand would be slow."""
    model, first = run.operation(like), Operation.objects.aggregate(last=Max("sequence"))["last"] + 1
    copies = [clone(model) for _ in range(total - len(run.operations))]
    for sequence, copy in enumerate(copies, first):
        copy.id, copy.sequence = f"copy{sequence}", sequence
    Operation.objects.bulk_create(copies)


@pytest.mark.parametrize(("scene", "like", "queries"), [("flat", "post 0", 13), ("mapped", "map-item-0", 16)])
def test_ten_thousand_operations(scenes, admin, scene, like, queries):
    run = getattr(scenes, scene)(101, failing={50})
    few, size = opened(admin, url(run))
    grow(run, like, 10_000)
    many, large_size = opened(admin, url(run))
    assert few == many <= queries
    assert large_size < 1.1 * size


def test_the_inbox(engine, scenes, admin):
    scenes.approval(schema={"properties": {"amount": {"type": "integer"}}})
    one, _ = opened(admin, "/approvals/")
    for _ in range(24):
        Run.start("refund-1", {})
    engine.settle()
    assert opened(admin, "/approvals/")[0] == one <= 8
    first = admin.get("/approvals/").context["listed"]
    second = admin.get("/approvals/", {"cursor": first.next}).context["listed"]
    assert (len({row.id for row in first.items + second.items}), second.next) == (25, None)
