"""What the pages, the API and the metrics say of executions that are held back."""

from datetime import timedelta

import pytest

from executions.database import clock
from tests.support.api import Api
from tests.support.browser import signed_in


@pytest.fixture
def runs(engine, imports):
    imports.declare(max_per_key=1)
    started = {name: imports.start(name, "secret<tenant>") for name in ("first", "second", "third")}
    started["urgent"] = imports.start("urgent", "secret<tenant>", priority=5)
    started["later"] = imports.start("later", start_at=clock.now() + timedelta(days=3))
    engine.advance(300)
    return started


def test_the_explanation_and_the_timeline_say_why_and_how_many_are_ahead(runs):
    api, client = Api(), signed_in()
    third, later = (api.get(f"/executions/{runs[name].id}").data for name in ("third", "later"))
    assert third["explanation"].endswith(
        "`first` holds the only slot of the concurrency key `secret<tenant>`. 2 are ahead of it."
    )
    assert (third["state"], third["ahead"], third["deadline"]) == ("queued_for_key", 2, None)
    assert (later["state"], later["waiting_for"], later["ahead"]) == ("delayed", "start", None)
    page = client.get(f"/executions/{runs['urgent'].id}/").text
    assert "; it is next</title>" in page
    assert "0 · queued for a slot; it is next</span>" in page
    assert "secret&lt;tenant&gt;" in page
    assert "<title>Start delayed" in client.get(f"/executions/{runs['later'].id}/").text


def test_the_list_and_the_map_find_them_and_none_is_overdue(runs):
    api = Api()

    def names(**filters):
        return {row["name"] for row in api.all("/executions", **filters)}

    assert names(waiting_for="slot") == {"second", "third", "urgent"}
    assert names(waiting_for="held") == names(at="(none)") == {"second", "third", "urgent", "later"}
    assert names(concurrency_key="acme") == {"later"}
    assert names(overdue="yes") == names(waiting_for="worker") == set()
    client = signed_in()
    assert client.get("/executions/?waiting_for=held").text.count("Queued for a slot") == 3
    assert "4 here now" in client.get("/functions/import/").text


def test_the_metrics_show_use_queue_and_wait(runs):
    lines = Api().client.get("/metrics").text.splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert values['durable_held_back{function="import",reason="slot"}'] == "3.0"
    assert values['durable_held_back{function="import",reason="start"}'] == "1.0"
    assert values['durable_key_slots_used{function="import"}'] == "1.0"
    assert float(values['durable_key_queue_age_seconds{function="import"}']) >= 300
    assert values['durable_due_backlog{function="import"}'] == "0.0"
    assert not any("secret" in line for line in lines)


def test_the_limits_page_shows_them_to_those_who_may_see_the_function(runs):
    page = signed_in().get("/limits/")
    summaries = page.context["concurrency_keys"]
    assert [(use.function, use.holders, use.queued) for use in summaries.functions] == [("import", 1, 3)]
    assert [(queue.first.name, queue.length) for queue in summaries.longest] == [("urgent", 3)]
    assert "keys-of-import" in page.text
    assert "keys-of-import" not in signed_in("viewer", functions=["other"]).get("/limits/").text


def test_a_concurrency_key_is_data(runs):
    client, api = signed_in("viewer", sees_data=False), Api("viewer", sees_data=False)
    queued = runs["third"].id
    replies = [client.get(path) for path in ("/limits/", "/executions/", f"/executions/{queued}/")]
    replies += [api.get("/executions"), api.get(f"/executions/{queued}")]
    assert [(reply.status_code, "secret" in reply.text) for reply in replies] == [(200, False)] * 5
    assert api.get("/executions", concurrency_key="acme").status_code == 403
