"""Operations with no name, or the same one: an edit carries on, and a shift is a mismatch before anything runs."""

import itertools
import json
import random

import pytest

from executions.engine import store
from executions.errors import MISMATCH
from executions.handlers.identity import call_sites
from executions.handlers.sdk import driver
from executions.models import Operation
from executions.services import actions
from tests.handlers.deploys import Deploys, source
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

CHARGE, CHECK = "context.step(lambda: charge())", "context.step(lambda: check_fraud())"
SHIP = "context.step(lambda: ship() + interrupt())"
SEND = "context.step(send)"


@pytest.fixture
def deploys(engine, tmp_path):
    return Deploys(engine, tmp_path)


def is_mismatch(deploys, run, rows, *lines, **options):
    return driver.replay(deploys.load(*lines, **options).handler, run.row, rows, None, None).is_mismatch


def test_an_inserted_step_is_a_mismatch_and_a_rollback_loses_nothing(engine, deploys):
    run = deploys.start(CHARGE, SHIP, SEND)
    deploys.resume(run, CHECK, CHARGE, SHIP, SEND)
    assert (run.status, run.error["ErrorType"], deploys.ran) == ("FAILED", MISMATCH, ["charge", "ship"])
    assert run.error["ErrorMessage"] == (
        "The code no longer matches this execution: it recorded an unnamed Step that calls charge (app.py:26), "
        "and the code now asks for an unnamed Step that calls check_fraud (app.py:26) there."
    )
    deploys.deploy(CHARGE, SHIP, SEND)
    engine.retry(run)
    assert (run.status, deploys.ran) == ("SUCCEEDED", ["charge", "ship", "send"])


def test_an_edited_step_carries_on_and_only_the_first_replay_is_dry(engine, deploys):
    run = deploys.start(CHARGE, SHIP, SEND)
    deploys.resume(run, "ran.append('top')", "context.step(lambda: refund(2))", SHIP, "context.wait(5)", CHECK)
    engine.run(run.id)
    assert (run.status, deploys.ran) == ("SUCCEEDED", ["charge", "ship", "top", "top", "top", "check_fraud"])


def test_no_branch_runs_before_another_has_met_its_shift(deploys):
    def both(second):
        first = "lambda c: [c.step(lambda: ship()), c.create_callback(name='go').result(), c.step(lambda: send())]"
        second = f"lambda c: [time.sleep(0.02), {second}, c.wait(60)]"
        return "import time", f"context.parallel([{first}, {second}])"

    run = deploys.start(*both("c.step(lambda: charge())"))
    deploys.deploy(*both("c.step(lambda: check_fraud()), c.step(lambda: charge())"))
    deploys.engine.answer(run)
    assert (run.error["ErrorType"], sorted(deploys.ran)) == (MISMATCH, ["charge", "ship"])


def test_the_same_source_asking_for_something_else_is_not_deterministic(engine, deploys):
    run = deploys.start("if ran:", f"    {CHECK}", CHARGE, SHIP, SEND)
    actions.resume(ADMIN, run.id)
    engine.settle()
    assert run.error["ErrorMessage"].startswith("The handler is not deterministic: this execution recorded an unnamed")
    assert (json.loads(run.error["ErrorData"])["code_changed"], deploys.ran) == (False, ["charge", "ship"])


def test_a_record_without_digests_is_not_checked(deploys):
    run = deploys.start(CHARGE, SHIP, SEND)
    Operation.objects.update(options=None)
    deploys.resume(run, SHIP, CHARGE)
    assert run.status == "SUCCEEDED"


def test_an_exception_in_new_code_fails_in_its_own_name(deploys):
    run = deploys.start(CHARGE, SHIP, SEND)
    deploys.resume(run, CHARGE, "event['new field']", SHIP)
    assert run.error["ErrorType"] == "KeyError"


def test_a_step_is_mended_in_a_new_version_beside_the_old(deploys):
    run = deploys.start(CHARGE, SHIP)
    old = f"def version_1(event, context):\n    {CHARGE}\n"
    assert not is_mismatch(deploys, run, run.operations, "context.step(lambda: refund())", SHIP, above=old)


def test_a_maps_function_can_be_moved_into_a_step_of_the_map(deploys):
    run = deploys.start("context.map([1], send)")
    assert not is_mismatch(deploys, run, run.operations, "context.map([1], lambda child, *_: child.step(send))")


@pytest.mark.slow
def test_workers_agree_on_whether_the_source_has_changed(launch):
    def deploy(folder, first):
        (path := launch.folder / folder / "app.py").parent.mkdir()
        path.write_text(source(first, CHARGE, "context.create_callback(name='go').result()"))
        return launch("worker", f"--functions={path}")

    def answered(run):
        actions.succeed_callback(ADMIN, run.callbacks[0])
        return (run.ended().error or {}).get("ErrorMessage", "")

    fickle = f"import os\n    if os.path.exists(event): {CHECK}"
    worker = deploy("first", fickle)
    runs = [Run.start("flow", input) for input in ("", str(launch.folder / "second"), "")]
    eventually(lambda: all(run.callbacks and not run.row.token for run in runs))
    worker.stop()
    worker = deploy("second", fickle)
    assert (answered(runs[0]), answered(runs[1]).partition(":")[0]) == ("", "The handler is not deterministic")
    worker.stop()
    deploy("third", CHECK)
    assert answered(runs[2]).startswith("The code no longer matches")


def test_a_name_says_which_step_is_which(deploys):
    run = deploys.start("context.step(lambda: send(), name='first')")
    later = "context.step(lambda: charge(), name='first')", "context.step(lambda: send(), name='second')"
    assert not is_mismatch(deploys, run, run.operations, *later)


@pytest.mark.parametrize(
    "form",
    [
        "context.invoke('{}', 1)",
        "request_approval(context, 'Go ahead?', group='{}')",
        "request_approval(context, '{}')",
        "context.wait_for_callback(lambda callback_id: {}(callback_id))",
        "context.run_in_child_context(lambda child: child.step({}))",
        "context.map([1], lambda child, *_: child.step({}))",
        "context.parallel([lambda child: child.step({})])",
        "def work(): return {}()\n    context.step(work)",
    ],
)
def test_other_operations_have_an_identity_too(engine, deploys, form):
    engine.function(lambda event, context: 1, name="charge")
    run = deploys.start(form.format("charge"))
    assert is_mismatch(deploys, run, run.operations, form.format("refund"), form.format("charge"))
    assert not is_mismatch(deploys, run, run.operations, form.format("refund"))
    assert not is_mismatch(deploys, run, run.operations, form.format("charge"), form.format("refund"))


def test_invokes_in_a_loop_are_told_apart_by_their_function(engine, deploys):
    for name in "ab":
        engine.function(lambda event, context: 1, name=name)
    run = deploys.start("for name in 'ab': context.invoke(name, 1)")
    assert is_mismatch(deploys, run, run.operations, "for name in 'ba': context.invoke(name, 1)")
    assert not is_mismatch(deploys, run, run.operations, "for name in 'ac': context.invoke(name, 1)")


def test_a_file_that_was_replaced_after_loading_gives_no_digest(engine, deploys, tmp_path):
    deploys.deploy(CHARGE)
    (path,) = tmp_path.glob("*/app.py")
    path.write_text(path.read_text().replace("charge())", "refund())"))
    assert [(row.label, row.option("digest")) for row in engine.start("flow").operations] == [("unnamed Step", None)]


def test_a_digest_does_not_depend_on_layout_or_python_version():
    """Stored executions hold these digests, so the value must never change."""
    texts = [
        "c.step(lambda: pay.charge(order, 'EUR', 5))",
        '\n\nc.step(\n  lambda _: pay.charge(o, "EUR", 0x5),  # x\n)',
    ]
    digests = {site.digest for text in texts for site in call_sites.SourceFile(text.encode()).calls.values()}
    assert digests == {"74d65efec7"}


# ---- generated edits

FORMS = [
    "context.step(lambda: {}({}))",
    "context.step(lambda step: str({}({})), name='same')",
    "context.step(partial({}, {}))",
    "context.step(prepared({}, {}))",
    "helper(context, lambda: {}({}))",
    "wrapping_helper(context, lambda: {}({}))",
]
UNNAMED = [form for form in FORMS if "same" not in form and "prepared" not in form]


def lines(steps):
    return [form.format(function, literal) for form, function, literal in steps]


def harmless_edits(steps):
    """Each with the number of operations that an execution may have recorded, and still carry on."""
    for position, (form, function, literal) in enumerate(steps):
        before, after = steps[:position], steps[position + 1 :]
        yield [*before, (form, function, "'new'"), *after], len(steps)
        if "prepared" not in form:
            yield [*before, (form, "send_v2", literal), *after], len(steps)
        if form in UNNAMED:
            yield [*before, (UNNAMED[UNNAMED.index(form) - 1], function, literal), *after], len(steps)
        yield [*before, ("# a comment\n\n    " + form, function, literal), *after], len(steps)
        yield [*before, *after], position
        yield [*before, (form, "refund", 9), *steps[position:]], position


def shifts(steps):
    """Each with the number of recorded operations from which on it would give one the wrong result."""
    for position, (form, _, _) in enumerate(steps):
        yield [*steps[:position], (form, "refund", 9), *steps[position:]], position + 1
        # Until its successor is recorded too, a removal looks just like an edit.
        yield [*steps[:position], *steps[position + 1 :]], position + 2
    for first, second in itertools.combinations(range(len(steps)), 2):
        swapped = list(steps)
        swapped[first], swapped[second] = steps[second], steps[first]
        yield swapped, first + 1


@pytest.mark.parametrize("seed", range(4))
def test_generated_edits_carry_on_and_generated_shifts_do_not(deploys, seed):
    chance = random.Random(seed)
    forms = chance.sample(FORMS, 1 + seed % 3)
    steps = [(chance.choice(forms), chance.choice(["charge", "send"]), number) for number in range(5)]
    run = deploys.start(*lines(steps))
    rows = store.operations(run.row, store.ALL)
    for edited, recorded in harmless_edits(steps):
        assert not is_mismatch(deploys, run, rows[:recorded], *lines(edited)), lines(edited)
    for edited, recorded in shifts(steps):
        for count in {recorded, len(rows)} if recorded <= len(rows) else ():
            assert is_mismatch(deploys, run, rows[:count], *lines(edited)), (count, lines(edited))


@pytest.mark.parametrize("form", FORMS)
def test_one_of_two_identical_steps_can_be_edited(deploys, form):
    same, edited = form.format("send", 1), form.format("send_v2", 2)
    run = deploys.start(same, same)
    for count in (1, 2):
        assert not is_mismatch(deploys, run, run.operations[:count], edited, same)
        assert not is_mismatch(deploys, run, run.operations[:count], same, edited)
        assert is_mismatch(deploys, run, run.operations[:count], edited, same, same)
