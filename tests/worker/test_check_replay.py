import pytest

from executions.functions import registry
from executions.models import Event, LogLine
from executions.retention import export
from tests.handlers import deploys
from tests.support.engine import Engine

pytestmark = pytest.mark.slow

HANDLER = """
from pathlib import Path
from durable_admin import durable_function

def step(context, name):
    context.step(lambda: Path({ledger!r}).open("a").write(name), name=name or None)

@durable_function(name="flow", version={version})
def flow(event, context):
    context.logger.info("outside steps")
    {body}
"""
ORIGINAL = (
    "step(context, 'a'); step(context, ''); step(context, 'b'); context.wait(9999, name='rest'); step(context, 'z')"
)


@pytest.fixture
def check(launch):
    """Records an execution that waits at `rest`, and returns a function that checks other code against it."""
    ledger, engine = launch.folder / "ledger", Engine()
    exec(HANDLER.format(ledger=str(ledger), body=ORIGINAL, version=1), {})
    engine.add([registry.registered.pop()])
    run = engine.start("flow", name="first")
    engine.close()
    before = (run.row.revision, Event.objects.count(), LogLine.objects.count(), ledger.read_text())

    def check(body, *arguments, version=1):
        (launch.folder / "app.py").write_text(HANDLER.format(ledger=str(ledger), body=body, version=version))
        done = launch.command("check_replay", "--functions", "app.py", *arguments)
        assert (run.row.revision, Event.objects.count(), LogLine.objects.count(), ledger.read_text()) == before
        return done.returncode, done.stdout + done.stderr

    check.run = run
    return check


@pytest.mark.parametrize(
    ("old", "new", "recorded", "asked"),
    [
        ("step(context, 'b')", "step(context, 'new'); step(context, 'b')", "Step 'b'", "Step 'new'"),
        ("step(context, 'b'); ", "", "Step 'b'", "Wait 'rest'"),
        ("context.wait(9999, name='rest'); step(context, 'z')", "return", "Wait 'rest'", "nothing more"),
        ("'a'", "'renamed'", "Step 'a'", "Step 'renamed'"),
        ("step(context, 'b')", "event['new field']", "Step 'b'", "nothing more (it raises KeyError"),
    ],
)
def test_it_shows_what_was_recorded_and_what_the_code_asks_for(check, old, new, recorded, asked):
    code, output = check(ORIGINAL.replace(old, new))
    assert code == 1
    assert f"recorded:      {recorded}\n  code asks for: {asked}" in output
    assert f"RUNNING   first ({check.run.id})" in output


def test_a_change_ahead_passes_and_unnamed_operations_without_a_digest_are_listed(check):
    code, output = check(ORIGINAL.replace("'z'", "'other'"), "flow")
    assert (code, output.splitlines()[-1]) == (0, "1 replayed, 0 would break")
    assert "unnamed Step at position 2:" in output
    assert "code outside steps does run" in output


def test_it_finds_a_step_inserted_among_unnamed_ones(engine, launch):
    def check(*steps):
        (launch.folder / "app.py").write_text(deploys.source(*steps))
        return launch.command("check_replay", "--functions", "app.py")

    charge, ship = "context.step(lambda: charge())", "context.step(lambda: ship() + interrupt())"
    deploys.Deploys(engine, launch.folder).start(charge, ship)
    done = check("context.step(lambda: check_fraud())", charge, ship)
    assert done.returncode == 1
    assert "recorded:      an unnamed Step that calls charge (app.py:" in done.stdout
    assert "code asks for: an unnamed Step that calls check_fraud (app.py:" in done.stdout
    done = check("context.step(lambda: charge('in euros'))", ship)
    assert (done.returncode, "cannot tell" in done.stdout) == (0, False)


def test_dropping_a_version_in_use_breaks_but_moving_onto_another_can_be_checked(check):
    code, output = check(ORIGINAL, version=2)
    assert (code, "flow:1: this code lacks that version" in output) == (1, True)
    assert check(ORIGINAL, "flow:2", version=2)[0] == 0
    assert check("step(context, 'other')", "flow:2", version=2)[0] == 1


def test_it_replays_exported_files(check, launch):
    (launch.folder / "exports").mkdir()
    text = "".join(export.stream(check.run.row))
    (launch.folder / "exports/first.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert check(ORIGINAL, "--file", "exports")[0] == 0
    assert check("step(context, 'other')", "--file", "exports/first.json")[0] == 1
    (launch.folder / "exports/cut.json").write_text(text[:100])
    assert "cut.json is not an exported execution" in check(ORIGINAL, "--file", "exports")[1]


def test_code_that_is_not_there_is_no_pass(check):
    assert check(ORIGINAL, "absent")[0] == 2
    code, output = check("import absent_module\nimport absent_module")
    assert (code, "No module named 'absent_module'" in output) == (1, True)
