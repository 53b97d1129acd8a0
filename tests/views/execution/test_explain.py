import re
from dataclasses import replace
from datetime import timedelta

import pytest

from executions.database import clock
from executions.engine import due, functions
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.errors import error_object
from executions.formats import error_names
from executions.formats.durations import roughly, spoken
from executions.models import Execution
from executions.presenters.explain import explain
from executions.services import actions
from tests.support.engine import AT_MOST_ONCE, NO_RETRY
from tests.support.runs import ADMIN, Run
from tests.views.scenes import alive


def says(run, state, pattern, **narrowed):
    explanation = explain(run.row, replace(ADMIN, **narrowed))
    assert explanation.state == state, explanation
    assert re.search(pattern, explanation.text), explanation.text
    return explanation


def crash(engine):
    invocation.close(engine.claim(), Outcome("CRASHED", error=error_object("Runtime.ExitError", "It exited.")))


@pytest.fixture
def queued(engine):
    engine.function(lambda event, context: None, name="job", version=2, max_concurrency=1)
    return Run.start("job")


def test_no_worker_is_alive(queued):
    assert "durable-admin worker" in says(queued, "no_worker", "no worker is alive").advice


def test_no_worker_has_this_version(queued):
    alive("worker", functions=["job:3"], concurrency=1)
    says(queued, "no_version", "No worker has version 2 of `job`")


def test_queued_behind_busy_workers_or_for_a_free_one(queued):
    alive("worker", functions=["job:2"], concurrency=1, busy=1)
    says(queued, "workers_busy", "is busy")
    alive("worker", functions=["job:2"], concurrency=1, busy=0)
    says(queued, "queued", "a worker takes it next")


def test_at_the_concurrency_limit(engine, queued):
    second = Run.start("job")
    engine.claim()
    alive("worker", functions=["job:2"], concurrency=4)
    says(second, "concurrency_limit", "`job` is at its concurrency limit of 1")


def test_a_silent_worker(engine, queued):
    engine.claim()
    clock.advance(60)
    says(queued, "no_scheduler", "Worker `inline` has stopped answering, but no scheduler is alive")
    alive("scheduler")
    says(queued, "worker_lost", "another takes over")


def test_running_and_pausing_name_the_step(engine, scenes):
    heard = []

    def look():
        row = Execution.objects.get()
        heard.append(explain(row, ADMIN))
        actions.pause(ADMIN, row.id, "Provider is down")
        heard.append(explain(Execution.objects.get(), ADMIN))

    def job(event, context):
        context.step(look, name="look", config=AT_MOST_ONCE)
        context.wait(1)

    run = scenes.start(job)
    assert [(said.state, "`look`" in said.text) for said in heard] == [("running_step", True), ("pausing", True)]
    says(run, "paused", "Paused for .* by test-admin: Provider is down")
    says(run, "paused", r"by test-admin\.$", sees_data=False)


def test_held_by_a_paused_function(queued):
    functions.set_paused("job", True)
    says(Run.start("job"), "function_paused", "the function `job` is paused")


def test_crashing(engine, queued):
    for _ in range(4):
        clock.advance(10)
        crash(engine)
    Execution.objects.update(ready_at=clock.now() + timedelta(hours=1))
    says(queued, "crash_backoff", r"crashed 4 times in a row \(Runtime.ExitError\); next invocation in")
    clock.advance(3600)
    crash(engine)
    says(queued, "crashed", "Failed after 5 crashes in a row")


def test_code_that_does_not_import(engine, queued):
    error = error_object("Runtime.ImportModuleError", "No module named 'stripe'")
    invocation.close(engine.claim(), Outcome("INTERRUPTED", error=error, delay=600))
    says(queued, "import_error", "could not be imported: No module named 'stripe'; next invocation in")
    says(queued, "import_error", "could not be imported; next", sees_data=False)


def test_workers_that_are_lost_one_after_another(engine, queued):
    def lose_a_worker():
        clock.advance(600)
        engine.claim()
        for _ in range(2):  # the lease, and then its grace
            clock.advance(20)
            due.run_due()
        alive("worker", functions=["job:2"], concurrency=1)

    lose_a_worker()
    says(queued, "worker_lost", "Its worker was lost once")
    for _ in range(2):
        lose_a_worker()
    says(queued, "worker_lost", "lost 3 times; it waits for an idle worker, to run there alone")
    for _ in range(2):
        lose_a_worker()
    says(queued, "crashed", "Failed because its worker was lost 5 times in a row")


def test_the_handlers_own_error_is_not_blamed_on_a_step_that_it_caught(scenes):
    def careful(event, context):
        try:
            context.step(scenes.charge, name="charge", config=NO_RETRY)
        except Exception:
            scenes.step(context, "apologize")
        raise ValueError("The issuer said no.")

    says(scenes.start(careful), "failed", r"^The handler failed \(ValueError\)")


def test_a_scheduler_error(queued):
    Execution.objects.update(scheduler_failures=2, scheduler_error="KeyError: 'x'")
    says(queued, "scheduler_error", r"twice \(KeyError: 'x'\)")


def test_retrying(engine, scenes):
    run = scenes.retrying()
    engine.advance(115)
    says(run, "retrying", r"`charge` failed 3 times \(CardDeclined\); next try in \d+ s\.")
    says(run, "retrying", r"`charge` failed 3 times; next", sees_data=False)


def test_a_wait_and_a_late_scheduler(scenes):
    run = scenes.sleeping(7500)
    says(run, "waiting", "Waiting in `cool off`; it goes on in 2 h")
    clock.advance(8000)
    says(run, "no_scheduler", "`cool off` was due 8 min.* ago, but no scheduler is alive")
    alive("scheduler")
    says(run, "scheduler_behind", "the scheduler is behind")


def test_a_wait_that_outlasts_the_deadline(engine, scenes):
    run = scenes.sleeping(7200, execution_timeout=600)
    said = says(run, "waiting", r"`cool off`; it will time out first, in (10|9) min.*, as the wait's end is 2 h away")
    assert "Extend it" in said.advice
    engine.advance(601)
    says(run, "timed_out", "Timed out at `cool off`")


def test_a_callback_says_which_deadline_is_first(scenes):
    says(scenes.callback(), "waiting_for_callback", "answer to `signature`; the execution's deadline is in")
    says(scenes.approval(timeout=600, group="finance"), "waiting_for_callback", "the group finance; it times out in")


def test_an_invoke(scenes):
    says(scenes.family(), "waiting_for_invoke", "for the function `courier`, invoked as `deliver`")


def test_failures(engine, scenes):
    run = scenes.declined()
    assert says(run, "failed", r"^`charge` failed \(CardDeclined\): The issuer said no\.$").operation_id
    says(run, "failed", r"^`charge` failed\.$", sees_data=False)
    says(scenes.interrupted(), "needs_decision", "`pay` was interrupted, and may have had its effect")
    engine.function(lambda event, context: 1 / 0, name="own")
    says(engine.start("own"), "failed", r"handler failed \(ZeroDivisionError\)")


def test_a_rejected_callback(engine, scenes):
    run = scenes.callback()
    actions.fail_callback(ADMIN, run.callbacks[0], error_object("Refused", "Wrong signer"))
    engine.settle()
    says(run, "failed", r"`signature` was rejected \(Refused\): Wrong signer")


def test_stopped_then_retried_to_success(engine, scenes):
    run = scenes.sleeping()
    actions.stop(ADMIN, run.id, "Customer cancelled")
    says(run, "stopped", "Stopped at `cool off` by test-admin: Customer cancelled")
    engine.retry(run)
    says(run, "succeeded", "Succeeded in 1 h, retried once")


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(0.0521, "52 ms"), (0.9999, "1 s"), (1.44, "1.4 s"), (59.7, "1 min"), (185, "3 min 5 s"), (259200, "3 d")],
)
def test_durations(seconds, said):
    assert spoken(seconds) == said


def test_a_time_that_has_just_begun_is_not_rounded_down():
    assert [roughly(timedelta(seconds=n)) for n in (0, 59.6, 3 * 86400 - 5, 7500)] == [
        "1 s",
        "1 min",
        "3 d",
        "2 h 5 min",
    ]


def test_an_errors_module_is_dropped_but_not_the_services_prefix():
    names = ["shop.payments.CardDeclined", "app.f.<locals>.Late", "Callback.Timeout", "ValueError", None]
    assert [*map(error_names.short, names)] == ["CardDeclined", "Late", "Callback.Timeout", "ValueError", ""]
