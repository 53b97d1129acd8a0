"""Markers in what a narrowed user may not see appear nowhere on an execution's page or in its API records."""

import pytest

from executions.engine.retrying.retry import Request
from executions.services import actions
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN
from tests.views.scenes import text_of, url

PAGES = ["", "history/", "logs/", "children/", "audit/", "stop/", "resume/", "wake/", "handled/", "delete/", "retry/"]


def everything(client, api, run):
    ids = [operation.id for operation in run.operations]
    pages = [*PAGES, *(f"?op={id}" for id in ids), *(f"retry/?from={id}" for id in ids)]
    routes = ["", "/operations", "/history", "/audit", *(f"/operations/{id}" for id in ids)]
    plans = [{"dry_run": True}, *({"dry_run": True, "from_operation": id} for id in ids)]
    found = {rest: client.get(url(run, rest)).text for rest in pages}
    found |= {f"API {rest}": str(api.get(f"/executions/{run.id}{rest}").data) for rest in routes}
    return found | {str(body): str(api.post(f"/executions/{run.id}/retry", body).data) for body in plans}


def leaks(found, *markers):
    return [place for place, text in found.items() if any(marker in text for marker in markers)]


def test_a_pause_reason_is_data(scenes):
    run = scenes.sleeping()
    for action in (actions.pause, actions.resume, actions.pause):
        action(ADMIN, run.id, "MARKER")
    assert leaks(everything(signed_in(), Api(), run), "MARKER")
    blind = signed_in("admin", "blind", sees_data=False), Api(name="blind", sees_data=False)
    assert not leaks(everything(*blind, run), "MARKER")


@pytest.mark.parametrize("name", ["hand over", None])
def test_a_user_limited_to_the_caller_learns_nothing_of_what_it_invokes(engine, scenes, name):
    @engine.function(name="MARKER-function")
    def hidden(event, context):
        context.wait(60, name="MARKER wait")
        context.step(lambda: len("MARKER source") / 0, name="MARKER step", config=NO_RETRY)

    invoked = "MARKER-function"  # apart from the line that the caller's own traceback quotes
    run = scenes.start(lambda event, context: context.invoke(invoked, {}, name=name), function="caller")
    limited = signed_in("admin", "limited", functions=["caller"]), Api(name="limited", functions=["caller"])

    def check():
        assert not leaks(everything(*limited, run), "MARKER", *(str(child.id) for child in run.children))

    assert "for a function that you may not see" in text_of(limited[0].get(url(run)))
    assert leaks(everything(signed_in(), Api(), run), "MARKER")
    check()
    actions.stop(ADMIN, run.id)
    check()
    actions.retry(ADMIN, run.id, request=Request(from_operation=run.operations[0].id))
    engine.run(run.id)
    assert run.status == "FAILED"
    check()


def test_an_invoke_that_could_not_start_does_not_name_its_function(scenes):
    missing = "MARKER-function"
    run = scenes.start(lambda event, context: context.invoke(missing, {}), function="caller")
    assert leaks(everything(signed_in(), Api(), run), "MARKER")
    limited = signed_in("admin", "limited", functions=["caller"]), Api(name="limited", functions=["caller"])
    assert not leaks(everything(*limited, run), "MARKER")


def test_only_those_who_may_answer_are_offered_the_button(scenes, admin):
    run = scenes.approval(group="finance")
    page = admin.get(url(run), {"op": run.operation("approval").id}).text
    assert "Resolve callback" not in page
    assert "Approve or reject" not in page
    assert "Resolve callback" in admin.get(url(scenes.approval())).text
