"""The operator's commands on the local database, run in this process."""

import io
import json
import os
import sys
import time
from contextlib import redirect_stdout
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.core.management import get_commands
from rich.cells import cell_len

from durable_admin import request_approval, script
from durable_admin.cli import commands, connection, tail, terminal
from durable_admin.client import ApiError
from executions.models import AuditEntry
from tests.support.api import Api
from tests.support.engine import NO_RETRY

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e[bold red]x[/]\r"


@pytest.fixture
def cli(monkeypatch, capsys):
    for name in ("DURABLE_URL", "DURABLE_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["durable-admin", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            script.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code or 0, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture
def order(engine):
    broken = []

    def ship():
        if broken:
            raise ConnectionError(broken[0])
        return "shipped"

    @engine.function
    def order(event, context):
        context.step(lambda: "seat", name="reserve", undo=lambda seat: None)
        context.logger.info("reserved for %s", event.get("for"))
        if event.get("approve"):
            for title in event["approve"]:
                decision = request_approval(context, title, details=event, group=event.get("group"))
            return [decision.approved, decision.comment]
        if event.get("signal"):
            return context.wait_for_signal("paid").data
        context.wait(60, name="cool-off")
        return context.step(lambda: ship(), config=NO_RETRY)

    return broken


def test_list_filters_and_says_when_there_is_more(engine, order, cli):
    engine.complete("order", name="done")
    waiting = engine.start("order", name="waiting")
    listed = cli("list")
    assert [line.split()[2] for line in listed.out.splitlines()] == ["Name", "waiting", "done"]
    assert [each["id"] for each in cli("list", "--status", " Running", "--json").json()] == [str(waiting.id)]
    assert "first 1." in cli("list", "--limit=1").err
    nothing = cli("list", "absent")
    assert (nothing.code, nothing.out, nothing.err) == (0, "", "No executions match.\n")
    refused = cli("list", "--status=lost")
    assert refused.code == 2
    assert "lost" in refused.err


def test_an_execution_is_found_by_id_name_or_arn_and_never_by_a_guess(engine, order, cli):
    engine.function(lambda event, context: None, name="refund")
    run, other = engine.start("order", name="o-1"), engine.start("refund", name="o-1")
    looks_like_an_id = engine.start("order", name="00000000-0000-4000-8000-000000000000")
    arn = cli("describe", run.id, "--json").json()["arn"]
    for typed in ([f" {str(run.id).upper()} "], [arn], ["o-1", "--function=order"]):
        assert cli("describe", *typed, "--json").json()["id"] == str(run.id)
    assert cli("describe", "00000000-0000-4000-8000-000000000000", "--json").json()["id"] == str(looks_like_an_id.id)
    assert cli("describe", "o-1", "--function=refund", "--json").json()["id"] == str(other.id)
    ambiguous = cli("stop", "o-1")
    assert (ambiguous.code, run.row.status) == (2, "RUNNING")
    assert "order, refund" in ambiguous.err
    assert [cli("stop", "o").code, cli("stop", " ").code] == [3, 2]


def test_describe_draws_the_timeline_and_folds_a_long_one(engine, order, cli):
    engine.complete("order", name="o-1")
    rows = {line.split()[0]: line for line in cli("describe", "o-1").out.splitlines() if line.strip()}
    assert rows["reserve"].index("█") <= rows["cool-off"].index("░") < rows["ship"].index("█")
    assert rows["cool-off"].count("░") > 50
    assert '"shipped"' in rows["Result"]

    @engine.function
    def long(event, context):
        for number in range(60):
            try:
                context.step(lambda number=number: 1 / (number - 30), name=f"s{number}", config=NO_RETRY)
            except Exception:
                continue

    engine.complete("long", name="long")
    folded = cli("describe", "long").out
    assert all(part in folded for part in ("s9 ", "... 20 more", "s30 ", "ZeroDivisionError", "... 19 more", "s50 "))
    assert cli("describe", "long", "--all").out.count("█\n") == 60


def test_users_text_never_reaches_the_terminal_as_an_escape(engine, order, cli):
    order.append(HOSTILE)
    engine.complete("order", {"for": HOSTILE}, name="failed")
    engine.start("order", {"approve": [HOSTILE]}, name="asks")
    lines = [("describe", "failed"), ("tail", "failed"), ("describe", "asks"), ("approvals",), ("approve", "asks")]
    for line in (*lines, ("describe", "failed", "--json"), ("tail", "failed", "--json"), ("stop", HOSTILE)):
        done = cli(*line)
        assert (done.out + done.err).replace("\n", "").isprintable(), line
        assert "[bold red]x[/]" in done.out + done.err, line


def test_stop_cancel_and_retry_are_audited_and_a_repeat_is_a_conflict(engine, order, cli):
    stopped, cancelled = engine.start("order", name="s"), engine.start("order", name="c")
    assert cli("stop", "s", "--reason=wrong order", "--json").json()["status"] == "STOPPED"
    assert cli("stop", "s").code == 4
    entry = AuditEntry.objects.get(execution_id=stopped.id, action="stop")
    assert (entry.actor, entry.reason) == ("system:command-line", "wrong order")

    assert "Is undone: reserve" in cli("cancel", "c", "--dry-run").out
    assert not cancelled.row.undoing
    assert cli("cancel", "c").code == 0
    engine.settle()
    assert cancelled.row.error_type == "Execution.Cancelled"

    order.append("carrier is down")
    failed = engine.complete("order", name="f")
    order.clear()
    assert "Runs again: " in cli("retry", "f", "--dry-run").out
    assert failed.row.status == "FAILED"
    assert cli("retry", "f").code == 0
    engine.run(failed.id)
    assert failed.row.status == "SUCCEEDED"


def test_a_signal_keeps_its_numbers_and_a_repeated_id_adds_nothing(engine, order, cli, tmp_path):
    run = engine.start("order", {"signal": True}, name="o-1")
    (data := tmp_path / "data.json").write_text('{"amount": 0.12345678901234567890}\r\n', encoding="utf-16")
    assert cli("signal", "o-1", "paid", "--data={bad").code == 2
    assert "was sent paid" in cli("signal", "o-1", "paid", f"--data=@{data}", "--id=evt").out
    assert "already had" in cli("signal", "o-1", "paid", "--id=evt").out
    engine.settle()
    assert run.row.status == "SUCCEEDED"
    lines = [json.loads(line, parse_float=Decimal) for line in cli("tail", "o-1", "--json").out.splitlines()]
    assert "0.12345678901234567890" in str([line["payload"] for line in lines if line["kind"] == "event"])


def test_approve_and_reject_answer_only_the_request_that_was_meant(engine, order, cli, monkeypatch):
    run = engine.start("order", {"approve": ["Pay 40", "Pay 95,000"]}, name="o-1")
    (first,) = cli("approvals", "--json").json()
    assert cli("approve", first["id"]).out == "Approved: Pay 40 (order o-1)\n"
    engine.settle()
    assert cli("approve", first["id"]).code == 4

    keyboard = io.StringIO("\ny\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", keyboard)
    declined = cli("approve", "o-1")
    assert declined.code == 4
    assert "Approve: Pay 95,000 (order o-1)? [y/N]" in declined.err
    assert cli("reject", run.id, "--comment=too much").code == 0
    engine.settle()
    assert run.result == [False, "too much"]
    assert cli("approve", "o-1").code == 3

    engine.start("order", {"approve": ["Pay"], "group": "finance"}, name="o-2")
    assert cli("approve", "o-2", "--yes").code == 5


def test_tail_prints_each_thing_once_through_an_outage_and_a_continuation(engine, cli, monkeypatch):
    @engine.function
    def count(number, context):
        context.step(lambda: time.time())
        context.logger.info("at %d", number)
        context.wait_for_signal("go")
        return context.continue_as_new(number + 1) if number < 2 else 1 / 0

    engine.start("count", 1, name="c")
    send, requests = connection.LocalClient._send, []

    def flaky(self, method, target, *rest):
        requests.append(target)
        if "/logs" in target and sum("/logs" in each for each in requests) == 3:
            raise ApiError("No answer.")
        return send(self, method, target, *rest)

    def go_on(seconds):
        connection.LocalClient().signal("count", "go", name="c")
        engine.settle()

    monkeypatch.setattr(connection.LocalClient, "_send", flaky)
    monkeypatch.setattr(tail, "time", SimpleNamespace(sleep=go_on, monotonic=time.monotonic))
    done = cli("tail", "c")
    assert done.code == 1
    assert [done.out.count(part) for part in ("INFO | at 1", "INFO | at 2", "Step succeeded        time")] == [1, 1, 2]
    assert "ZeroDivisionError" in done.out


def test_half_a_server_address_is_refused(cli, monkeypatch):
    monkeypatch.setenv("DURABLE_TOKEN", "a-token")
    for refused in (cli("list"), cli("start", "order")):
        assert refused.code == 6
        assert "Set both DURABLE_URL and DURABLE_TOKEN" in refused.err


def test_start_on_the_local_database_has_the_same_exit_codes(engine, order, cli):
    engine.start("order", name="taken")
    lines = (["order", "--input={bad"], ["absent"], ["order", "--name=taken", '--input={"other": 1}'])
    assert [cli("start", *line).code for line in lines] == [2, 3, 4]


@pytest.mark.parametrize("width", [80, 120, 160])
def test_a_row_stays_on_one_line_of_a_terminal_and_says_what_to_type(engine, order, cli, monkeypatch, width):
    engine.function(lambda event, context: 1 / 0, name="a_function_with_a_rather_long_name")
    unnamed = engine.complete("a_function_with_a_rather_long_name")
    engine.start("order", {"approve": ["Pay 山田 " * 20]}, name="order-2030-customer-48213")
    monkeypatch.setattr(terminal, "_PIPE_WIDTH", width)
    executions, approvals = cli("list").out.splitlines(), cli("approvals").out.splitlines()
    assert (len(executions), len(approvals)) == (3, 2)
    assert max(map(cell_len, executions + approvals + cli("describe", unnamed.id).out.splitlines()[:5])) <= width
    assert str(unnamed.id) in executions[2]
    assert all("order-2030-customer-48213" in lines[1] for lines in (executions, approvals))


def test_a_closed_pipe_does_not_pass_for_a_failed_execution():
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError), open(writer, "w") as pipe, redirect_stdout(pipe):
        terminal.line("unread")


def test_a_label_names_no_function_that_the_api_key_may_not_see(engine):
    engine.function(lambda event, context: None, name="payroll")

    @engine.function
    def caller(event, context):
        context.step(lambda: 1, name="hold", undo=lambda held: None)
        context.invoke("payroll", {})
        raise ValueError

    path = f"/executions/{engine.complete('caller').id}"
    for api, sees in ((Api("operator"), True), (Api("operator", functions=["caller"]), False)):
        for reply in (api.get(f"{path}/operations"), api.post(f"{path}/retry", {"dry_run": True})):
            assert (reply.status_code, "payroll" in str(reply.data)) == (200, sees)


def test_help_lists_each_of_our_commands_before_djangos(cli):
    ours = {name for name, app in get_commands().items() if app == "executions"}
    assert ours == {"start", *commands.SERVICE_COMMANDS}
    shown = cli("--help").out
    assert max(shown.index(f"\n  {name} ") for name in (*ours, *commands.OPERATOR_COMMANDS)) < shown.index("migrate")
    assert "--dry-run" in cli("help", "retry").out
