import pytest

from executions.models.signal import Signal
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.runs import Run


@pytest.fixture
def operator(engine):
    return signed_in("operator")


def test_the_dialog_sends_one_signal_however_often_it_is_submitted(engine, collector, operator):
    run = engine.start(collector)
    assert "Send signal" in operator.get(f"/executions/{run.id}/").text
    dialog = operator.get(f"/executions/{run.id}/signal/")
    assert "<code>cancelled</code> cancels this execution" in dialog.text

    refused = submit(operator, dialog, signal="item", data="{oops")
    assert ("not valid JSON" in refused.text, "{oops" in refused.text) == (True, True)
    for _ in range(2):
        submit(operator, refused, signal="item", data='\ufeff{"a":\r\n1}\r\n')
    submit(operator, refused, signal="end", data="")
    engine.settle()

    assert run.result == [{"a": 1}]
    assert "has ended" in submit(operator, dialog, signal="item").text
    assert (Signal.objects.count(), "Send signal" in operator.get(f"/executions/{run.id}/").text) == (2, False)


def test_the_tab_shows_signals_taken_waiting_and_never_taken(engine, collector, operator, send):
    run = engine.start(collector)
    send(run, "item", "<b>secret")
    send(run, "<i>other", "x" * 5000)
    address = f"/executions/{run.id}/signals/"

    page = operator.get(address).text
    assert all(text in page for text in ("Taken", "1 waiting", "&lt;b&gt;secret", "&lt;i&gt;other"))
    assert operator.get(f"{address}2/data/").json() == "x" * 5000
    send(run, "end")
    blind = signed_in("viewer", sees_data=False)
    assert ("Never taken" in blind.get(address).text, "secret" in blind.get(address).text) == (True, False)
    assert blind.get(f"{address}1/data/").status_code == 403


def test_pages_link_a_chain_and_show_progress(engine, operator):
    @engine.function
    def monthly(month, context):
        context.set_progress({"stage": "<renewed>", "done": month, "total": 12})
        context.continue_as_new(month + 1) if month < 3 else context.wait_for_signal("more")

    first = engine.start("monthly", 1)
    second = Run(first.row.continued_as)

    page = operator.get(f"/executions/{second.id}/").text
    assert f'{first.id}/">Previous' in page
    assert f'{second.row.continued_as}/">Next' in page
    assert "stage: &lt;renewed&gt; · done: 3 · total: 12" in operator.get("/executions/").text
    assert "renewed" not in signed_in("viewer", sees_data=False).get("/executions/").text
