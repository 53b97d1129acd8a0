"""A worker's connections do not grow with its invocations."""

import pytest
from django.db import connection

from executions.database import sql
from executions.models import Execution
from tests.support.runs import Run
from tests.support.waiting import eventually

_OTHERS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'counted' AND backend_type = 'client backend'"""


@pytest.mark.slow
def test_eighty_invocations_that_used_the_orm_all_wait_at_once_on_few_connections(launch, tmp_path):
    launch("up", "--functions", "tests.database.handlers", environment={"PGAPPNAME": "counted"})
    kinds = ["isolated"] * 8 + ["shared"] * 72
    runs = [Run.start(kind, {"number": number, "folder": str(tmp_path)}) for number, kind in enumerate(kinds)]
    counts = [0]

    def counting(condition):
        if connection.vendor == "postgresql":
            counts.append(sql.run(_OTHERS)[0][0])
        return condition

    eventually(lambda: counting(len([*tmp_path.glob("waiting-*")]) == len(runs)), 240)
    (tmp_path / "go").touch()
    eventually(lambda: counting(not Execution.objects.filter(ended_at=None).exists()), 240)
    assert max(counts) < 40
    assert max(counts) > 0 or connection.vendor == "sqlite"
    assert [run.result for run in runs] == [[2, 2]] * len(runs)
