"""`max_per_key`: who runs, who queues, and how a slot comes free."""

import random
from datetime import timedelta

import pytest
from django.db import connection, transaction

from executions.database import clock, sql
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.engine.flow import slots
from executions.engine.flow.slot_sql import HOLDS_SLOT, TABLE
from executions.errors import Conflict, Invalid
from executions.models import Execution
from executions.services import actions, priorities
from executions.services.bulk import function_pause
from tests.support.runs import ADMIN, Run
from tests.support.threads import in_thread


def test_a_key_runs_so_many_at_once_waits_included_and_another_key_is_not_held_up(engine, imports):
    imports.declare(max_per_key=2)
    first, _, third, _ = (imports.start(name) for name in "abcd")
    imports.start("other", tenant="globex")
    assert imports.begun == ["a", "b", "other"]
    assert (third.status, third.row.waiting_for, third.row.invocations) == ("RUNNING", "slot", 0)

    engine.answer(first)
    assert imports.begun == ["a", "b", "other", "c"]


def test_a_queued_executions_deadline_begins_when_it_is_admitted(engine, imports):
    imports.declare(max_per_key=1)
    runs = [imports.start(name) for name in "abc"]
    actions.extend_deadline(ADMIN, runs[2].id, 60)

    engine.advance(1230)

    assert [run.status for run in runs] == ["TIMED_OUT", "TIMED_OUT", "RUNNING"]
    assert runs[2].row.deadline - runs[2].row.admitted_at == timedelta(seconds=660)


def test_a_higher_priority_goes_first_even_past_one_that_only_waits_for_a_worker(engine, imports):
    imports.declare(max_per_key=1)
    runs = {name: imports.add(name, priority=priority) for name, priority in {"a": 0, "b": 0, "c": 5, "d": 0}.items()}
    engine.settle()
    priorities.set_priority(ADMIN, runs["d"].id, 9)
    for name in "cdab":
        engine.answer(runs[name])
    assert imports.begun == list("cdab")
    assert runs["a"].row.deadline - runs["a"].row.admitted_at == timedelta(seconds=600)


@pytest.mark.parametrize("event", [{}, {"tenant": None}, {"tenant": " "}, [], "acme"])
def test_a_missing_key_is_an_error_at_the_start(imports, event):
    imports.declare(max_per_key=1)
    with pytest.raises(Invalid, match="no concurrency key: 'tenant'"):
        Run.start("import", event)
    assert not Execution.objects.exists()


def test_spellings_of_one_key_share_a_queue_and_long_keys_that_differ_do_not(imports):
    imports.declare(max_per_key=1)
    for name, tenant in {"a": 42, "b": "42", "c": " 42 ", "d": "x" * 900, "e": "x" * 900 + "y", "f": "\x00"}.items():
        imports.start(name, tenant)
    assert imports.begun == ["a", "d", "e", "f"]


def test_a_stopped_execution_keeps_its_slot_until_its_running_step_has_ended(engine, imports):
    imports.declare(max_per_key=1)
    first, second = imports.add("a"), imports.add("b")
    claimed = engine.claim()
    actions.stop(ADMIN, first.id)
    slots.sweep()
    assert second.row.waiting_for == "slot"

    invocation.close(claimed, Outcome("INTERRUPTED"))
    engine.settle()
    assert imports.begun == ["b"]


def test_a_retry_queues_again_and_an_answer_does_not_let_it_past(engine, imports):
    imports.declare(max_per_key=1)
    first, second, third = (imports.start(name) for name in "abc")
    actions.stop(ADMIN, first.id)
    actions.retry(ADMIN, first.id)
    engine.settle()
    engine.answer(first, '"early"')
    engine.answer(second)
    assert (first.row.waiting_for, third.row.waiting_for) == ("slot", "callback")

    engine.answer(third)
    assert first.status == "SUCCEEDED"


def test_a_paused_execution_is_passed_over_and_keeps_its_place_and_its_deadline(engine, imports):
    imports.declare(max_per_key=1)
    first, second, third, _ = (imports.start(name) for name in "abcd")
    actions.pause(ADMIN, second.id)
    engine.advance(601)
    actions.resume(ADMIN, second.id)
    engine.advance(500)
    engine.answer(third)
    assert (first.status, imports.begun) == ("TIMED_OUT", ["a", "c", "b"])
    assert second.row.deadline - second.row.admitted_at == timedelta(seconds=600)


def test_a_functions_pause_stops_its_queues_and_its_resume_keeps_their_order(engine, imports):
    imports.declare(max_per_key=1)
    first, second = imports.start("a"), imports.start("b")
    function_pause.pause_function(ADMIN, "import")
    held = imports.start("c")
    engine.answer(first)
    assert imports.begun == ["a"]

    function_pause.resume_function(ADMIN, "import")
    imports.start("d")
    engine.answer(second)
    assert imports.begun == ["a", "b"]
    actions.resume(ADMIN, held.id)  # as the resume's job does, at its own pace
    engine.settle()
    assert imports.begun == ["a", "b", "c"]


def test_the_sweep_moves_a_queue_after_a_crash_and_after_a_deploy_that_raises_the_limit(engine, imports, monkeypatch):
    imports.declare(max_per_key=1)
    first, *_ = [imports.start(name) for name in "abcd"]
    with monkeypatch.context() as patch:
        patch.setattr(slots, "admit_after_commit", lambda digest: None)
        actions.stop(ADMIN, first.id)
        actions.delete(ADMIN, first.id)
    assert slots.sweep()
    assert not slots.sweep()

    imports.declare(max_per_key=3)
    assert slots.sweep()
    engine.settle()
    assert imports.begun == ["a", "b", "c", "d"]


def test_a_start_that_is_rolled_back_takes_no_slot(imports):
    imports.declare(max_per_key=1)
    with transaction.atomic():
        imports.add("a")
        transaction.set_rollback(True)
    imports.start("b")
    assert imports.begun == ["b"]


def test_starts_at_the_same_moment_fill_the_limit_and_no_more(imports):
    imports.declare(max_per_key=3)
    for start in [in_thread(imports.add, f"n{number}") for number in range(12)]:
        start.result()
    assert Execution.objects.filter(waiting_for="").count() == 3


def work_of(action):
    """The rows and index entries that PostgreSQL read, or the instructions that SQLite ran, in twenties."""
    if sql.is_postgres():
        read = f"""SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE oid = '{TABLE}'::regclass
            OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = '{TABLE}'::regclass)"""
        with transaction.atomic():
            before = sql.run(read)[0][0]
            action()
            return sql.run(read)[0][0] - before
    ticks = []
    connection.connection.set_progress_handler(lambda: ticks.append(1), 20)
    try:
        action()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(ticks)


def test_one_tenants_backlog_is_read_by_no_start_claim_admission_or_sweep(engine, imports):
    imports.declare(max_per_key=1)
    holder, queued = imports.start("a"), imports.start("b")
    values = {name: value for name, value in vars(queued.row).items() if name != "_state"}
    ids = [Execution.new_id(clock.now()) for _ in range(2000)]
    Execution.objects.bulk_create(Execution(**values | {"id": new, "name": str(new)}) for new in ids)
    if sql.is_postgres():
        sql.run(f"ANALYZE {TABLE}")

    def everything():
        for run in imports.add("c"), imports.add("other", "globex"):
            slots.admit(run.row.concurrency_digest)
        assert engine.claim().name == "other"
        assert engine.claim() is None
        actions.stop(ADMIN, holder.id)
        slots.sweep()
        assert engine.claim().name == "b"

    assert work_of(everything) < 500


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_actions_exceeds_a_limit_or_strands_a_queue(engine, imports, seed):
    chance, limit, runs, claims = random.Random(seed), 1 + seed % 2, [], []
    imports.declare(max_per_key=limit)

    def start(_):
        later = chance.choice([None, None, clock.now() + timedelta(seconds=100)])
        runs.append(imports.add(f"n{len(runs)}", chance.choice("xy"), priority=chance.randrange(3), start_at=later))

    def claim(_):
        claims.extend(filter(None, [engine.claim()]))

    def release(_):
        if claims:
            invocation.close(claims.pop(0), chance.choice([Outcome("INTERRUPTED"), Outcome("SUCCEEDED", "1")]))

    def let_time_pass(_):
        """The claims in hand lapse, as if their workers had died."""
        engine.advance(chance.choice([50, 400]))

    moves = [start, start, claim, claim, release, let_time_pass]
    moves += [lambda run: priorities.set_priority(ADMIN, run.id, chance.randrange(3))]
    for action in (actions.stop, actions.stop, actions.retry, actions.retry, actions.pause, actions.resume):
        moves.append(lambda run, action=action: action(ADMIN, run.id))
    start(None)
    for _ in range(80):
        try:
            chance.choice(moves)(chance.choice(runs))
        except Conflict:
            continue
        for tenant in "xy":
            rows = list(Execution.objects.filter(concurrency_key=tenant))
            under_way = [row for row in rows if row.token or not (row.ended or row.waiting_for in ("start", "slot"))]
            queued = [row for row in rows if row.waiting_for == "slot" and row.status == "RUNNING"]
            assert len(under_way) == limit if queued else len(under_way) <= limit
            assert all(row.deadline_paused and not row.ready_at for row in queued)
            assert len(under_way) == len(sql.select(Execution, f"concurrency_key = %s AND {HOLDS_SLOT}", [tenant]))


def test_a_slot_lasts_until_the_undos_have_run(engine):
    log = []

    @engine.function(concurrency_key="seat", max_per_key=1)
    def book(event, context):
        context.step(lambda: log.append("reserve"), name="reserve", undo=lambda _: log.append("release"))
        context.wait(3600)

    first, _ = (engine.start("book", {"seat": 1}) for _ in range(2))
    actions.cancel(ADMIN, first.id)
    engine.settle()
    assert log == ["reserve", "release", "reserve"]


def test_a_slot_and_a_priority_follow_continue_as_new_unless_the_key_changes(engine):
    log = []

    @engine.function(concurrency_key="seat", max_per_key=1)
    def hop(event, context):
        context.step(lambda: log.append(event["name"]), name="note")
        context.wait(event.get("wait", 10))
        if "next" in event:
            context.continue_as_new(event["next"])

    chain = {"name": "a1", "seat": 1, "next": {"name": "a2", "next": {"name": "a3", "seat": 2}}}
    engine.start("hop", chain, priority=3)
    engine.start("hop", {"name": "b", "seat": 1}, priority=9)
    engine.start("hop", {"name": "c", "seat": 2, "wait": 100})
    engine.advance(60)
    assert log == ["a1", "c", "a2", "b"]
    engine.advance(60)
    assert (log[4:], Execution.objects.get(chain_position=3).priority) == (["a3"], 3)
