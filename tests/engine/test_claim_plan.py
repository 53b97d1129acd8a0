"""Planning a claim costs more than running it, so PostgreSQL must keep its plan."""

import pytest
from django.db import connection

from executions.database import sql
from executions.engine import leases
from executions.engine.leases import Wanted
from executions.models import Execution


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")
def test_a_claim_is_not_planned_again_each_time(engine):
    engine.function(lambda event, context: None, name="job")
    engine.start("job")
    table, fresh = Execution._meta.db_table, {"id": "md5(n::text)::uuid", "name": "n::text"}
    values = ", ".join(fresh.get(field.column, f't."{field.column}"') for field in Execution._meta.concrete_fields)
    sql.run(
        f"INSERT INTO {table} ({sql.columns(Execution)}) SELECT {values} FROM {table} t, generate_series(1, 2000) n"
    )
    connection.close()  # a new session has no plans from other tests

    for _ in range(30):
        leases.claim("worker", [Wanted("job", "$LATEST")])

    counts = "SELECT custom_plans, generic_plans FROM pg_prepared_statements WHERE starts_with(statement, %s)"
    ((planned, reused),) = sql.run(counts, [f"UPDATE {table} SET token"])
    assert planned == 5  # PostgreSQL always plans the first five
    assert reused > 15
