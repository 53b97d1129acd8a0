"""After five uses, PostgreSQL may keep one plan for a statement, made without its parameters. None may scan a table."""

import re
from itertools import count

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import AutoField, BigAutoField, UUIDField

import durable_admin
from durable_admin import Limit, idempotent
from executions.database import sql
from executions.engine import expiry, group_commit, leases, store, waiting
from executions.models import Execution
from executions.queries import step_limits
from executions.scheduler.periodic_tasks import TASKS
from tests.database import statements
from tests.support.engine import NO_RETRY
from tests.support.runs import Run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")]
LARGE = 400  # rows
# These put their statements together as they run, and the work below does not reach them.
NOT_REACHED = {
    "executions.auth.api_keys._find",  # a small table
    "executions.encryption.conversion._convert_between",  # a command that reads every row
    "executions.management.commands.encrypt._convert",
    "executions.engine.writer.write_sqlite",
    "executions.retention.erase.empty_write_ahead_log",
}


def do_all_kinds_of_work(engine):
    slow, fast, few = Limit("slow", rate=1, per=60), Limit("fast", rate=100, per=1), Limit("few", concurrency=1)
    once = idempotent(key="id", scope="once")(lambda message: 1)
    engine.function(lambda event, context: context.step(lambda: "x" * 100), name="child")

    @engine.function(search=["id"], idempotency_key="id")
    def ordinary(event, context):
        context.logger.info("a line")
        context.step(lambda: once(event), limit=few)
        context.map(range(2), lambda item, *_: item.invoke("child", {}))
        context.wait(1)
        return context.wait_for_signal("go").data

    @engine.function(concurrency_key="tenant", max_per_key=1)
    def queued(event, context):
        context.step(lambda: 1, limit=slow)
        context.create_callback().result()

    engine.function(lambda event, context: [context.step(lambda: 1, limit=fast) for _ in range(3)], name="paced")
    engine.function(lambda event, context: context.step(lambda: 1 / 0, config=NO_RETRY), name="failing")
    engine.function(lambda event, context: context.wait(10**6), name="sleeping", max_concurrency=5)
    run = engine.start("ordinary", {"id": 1})
    engine.advance(2)
    durable_admin.get(run.id).signal("go", 1)
    engine.settle()
    waiting.until_ended(run.id)
    expiry.remove([engine.start("child").id])
    engine.retry(engine.start("failing"))
    engine.start("sleeping")
    for tenant in "aabc":
        engine.start("queued", {"tenant": tenant})
    engine.advance(61)
    engine.start("paced")
    step_limits.longest_lines(step_limits.in_use(None), None)
    Run.start("child")
    claimed = engine.claim()
    leases.renew([claimed])
    store.outlines(run.row)
    Run.start("child")
    for task in TASKS:
        task()


def multiply_rows():
    """Mostly executions that have succeeded, as in any installation, with some of every other kind."""
    copies = f"SELECT id, CASE status WHEN 'SUCCEEDED' THEN 1500 ELSE 150 END times FROM {Execution._meta.db_table}"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE copies AS {copies}")
        for model in apps.get_app_config("executions").get_models():
            fields = [field for field in model._meta.concrete_fields if not isinstance(field, AutoField | BigAutoField)]
            if model is Execution or "execution_id" in (field.column for field in fields):
                table, key = model._meta.db_table, "id" if model is Execution else "execution_id"
                names = ", ".join(f'"{field.column}"' for field in fields)
                cursor.execute(
                    f"""INSERT INTO {table} ({names}) SELECT {", ".join(map(copied, fields))}
                    FROM {table} t JOIN copies ON copies.id = t.{key}, generate_series(1, times) n
                    ORDER BY random() ON CONFLICT DO NOTHING"""
                )
        cursor.execute("DROP TABLE copies")


def copied(field):
    column = f't."{field.column}"'
    if isinstance(getattr(field, "target_field", field), UUIDField):
        return f"md5({column}::text || n)::uuid"
    distinct = {"digest", "concurrency_digest", "token", "callback_id", "queue"}
    if field.column in distinct or (field.model.__name__, field.column) in {("Execution", "name"), ("Callback", "id")}:
        return f"CASE WHEN {column} <> '' THEN md5({column} || n) ELSE {column} END"
    return column


def generic_plan(statement):
    numbers = count(1)
    numbered = re.sub("%[s%]", lambda mark: "%" if mark[0] == "%%" else f"${next(numbers)}", statement)
    driver, size = connection.connection, len(set(re.findall(r"\$\d+", numbered)))
    with driver.transaction(force_rollback=True):
        driver.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        if "jsonb_populate_record(e" in statement:
            for name, value in group_commit._SETTINGS.items():
                driver.execute("SELECT set_config(%s, %s, true)", [name, value])
        driver.execute(f"PREPARE looked_at AS {numbered}")
        nulls = f"({', '.join(['NULL'] * size)})" if size else ""
        ((explained,),) = driver.execute(f"EXPLAIN (FORMAT JSON) EXECUTE looked_at {nulls}", prepare=False)
        driver.execute("DEALLOCATE looked_at")
    return explained[0]["Plan"]


def faults(node, large, first_columns):
    below = node.get("Plans", [])
    if node["Node Type"] == "Seq Scan" and node["Relation Name"] in large:
        yield f"scans {node['Relation Name']}"
    if (column := first_columns.get(node.get("Index Name"))) and f"({column}" not in node.get("Index Cond", ""):
        yield f"scans {node['Index Name']}"
    if "Join Filter" in node and all(reads_many(side, large) for side in below[-2:]):
        yield f"compares every row with every other for {node['Join Filter']}"
    for child in below:
        yield from faults(child, large, first_columns)


def reads_many(node, large):
    """The planner takes any execution to have the usual few operations or events."""
    of_one_execution = re.fullmatch(r"\(execution_id = [^()]+\)", node.get("Index Cond", ""))
    return bool(of_one_execution) or any(reads_many(child, large) for child in node.get("Plans", []))


def test_every_statement_finds_its_rows_by_an_index(engine, sandbox):
    found, unknown = statements.in_source()
    with statements.as_they_run() as ran:
        do_all_kinds_of_work(engine)
    assert len(found) > 50
    missed = unknown - {caller for callers in ran.values() for caller in callers}
    multiply_rows()
    sql.run("ANALYZE")
    large = {name for (name,) in sql.run(f"SELECT relname FROM pg_class WHERE reltuples >= {LARGE}")}
    # A partial index holds only the rows that are wanted.
    indexes = """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid, 1, false) FROM pg_index
        WHERE indpred IS NULL"""
    first_columns = {name: column.strip('"') for name, column in sql.run(indexes) if name in large}
    assert {"executions_execution", "executions_operation", "executions_event"} <= large

    scan = generic_plan("SELECT 1 FROM executions_operation WHERE name = %s")
    assert [*faults(scan, large, first_columns)] == ["scans executions_operation"]

    problems = {}
    for statement, place in (found | {statement: callers[0] for statement, callers in ran.items()}).items():
        is_query = "executions_" in statement and re.match(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)", statement)
        is_for_sqlite = re.search("INDEXED BY|json_extract", statement)
        if is_query and not is_for_sqlite and (wrong := [*faults(generic_plan(statement), large, first_columns)]):
            problems[f"{place}: {statement}"] = wrong
    assert problems == {}
    assert missed <= NOT_REACHED, "Make do_all_kinds_of_work reach these"


def test_the_schedulers_looks_scan_no_table_that_has_no_statistics_yet(engine, sandbox):
    """PostgreSQL keeps such a plan after ANALYZE, if a VACUUM just before has already counted the rows."""
    do_all_kinds_of_work(engine)
    multiply_rows()
    looks = [
        text for text in statements.in_source()[0] if re.fullmatch("SELECT 1 FROM executions_execution [^%]*", text)
    ]
    assert len(looks) >= 3

    with connection.connection.transaction(force_rollback=True):
        # Changing a column's type drops its statistics.
        for column in ("tallied", "announced", "paused_by_function"):
            connection.connection.execute(f"ALTER TABLE executions_execution ALTER {column} TYPE boolean")
        scans = [text for text in looks if any(faults(generic_plan(text), {"executions_execution"}, {}))]

    assert scans == []
