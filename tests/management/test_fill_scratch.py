import io

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from executions.models import Callback, Execution, Operation
from executions.queries import statistics
from executions.queries.search import Filters
from tests.support.browser import signed_in


def fill(executions):
    call_command("fill_scratch", executions=executions, stdout=io.StringIO())


def test_refuses_a_database_that_is_in_use(engine):
    engine.function(lambda event, context: None, name="order")
    run = engine.start("order")
    with pytest.raises(CommandError, match=r"already holds executions|needs PostgreSQL"):
        fill(10)
    assert Execution.objects.get().id == run.id


def test_the_copies_are_whole_executions_that_the_text_indexes_find(engine):
    if connection.vendor != "postgresql":
        with pytest.raises(CommandError, match="needs PostgreSQL"):
            fill(1000)
        return
    fill(1000)
    assert Execution.objects.count() == 1000
    assert Operation.objects.count() >= 10_000
    ended = Execution.objects.filter(ended_at__isnull=False).count()
    assert sum(bucket.total for bucket in statistics.outcomes(None, "30d")) == ended
    client, callback = signed_in(), Callback.objects.filter(status="WAITING")[0]
    for execution_id in (callback.execution_id, Execution.objects.filter(status="FAILED")[0].id):
        assert client.get(f"/executions/{execution_id}/").status_code == 200

    with connection.cursor() as cursor:
        cursor.execute("SET enable_seqscan = off")
        plan = Filters(q="no such thing").apply(Execution.objects.all(), sees_data=True).explain()
        cursor.execute("RESET enable_seqscan")
    assert "durable_execution_name_text" in plan
    assert "durable_execution_error_text" in plan
