import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group

from executions.database import clock
from executions.services import actions
from executions.views.approvals import waiting
from tests.support.browser import signed_in
from tests.support.runs import ADMIN
from tests.views.scenes import text_of

AMOUNT = {"type": "object", "required": ["amount"], "properties": {"amount": {"type": "integer", "minimum": 1}}}


@pytest.fixture
def approver(engine):
    return signed_in("approver")


def cards_of(page):
    return [card for _, card in page.context["places"]]


def answer(client, run, decision="approve", **fields):
    return client.post(f"/approvals/{run.callbacks[0]}/", {decision: "yes"} | fields)


def test_most_urgent_first_and_whose_deadline_it_is(scenes, approver):
    scenes.approval("Later", timeout=7500)
    scenes.callback({"document": "contract-7"}, execution_timeout=3900)
    scenes.approval("Soonest", timeout=630)
    page = approver.get("/approvals/")
    cards = [(card.title, card.closing.by) for card in cards_of(page)]
    assert cards == [("Soonest", "callback"), ("Later", "callback")]
    assert "Requests 2 Callbacks 1" in text_of(page)
    page = approver.get("/approvals/callbacks/")
    assert [card.title for card in cards_of(page)] == ["signature"]
    assert "left until the execution's deadline" in text_of(page)
    assert "document contract-7" in text_of(page)
    assert b"/executions/0" not in page.content


def test_a_paused_deadline_is_no_limit(scenes, approver):
    actions.pause(ADMIN, scenes.callback().id, pause_deadline=True)
    assert "No time limit" in text_of(approver.get("/approvals/callbacks/"))


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "integer"}, " 9223372036854775807 ", 2**63 - 1),
        ({"type": "number"}, "12.50", 12.5),
        ({"type": "number", "multipleOf": 0.01}, "19,99", 19.99),
        ({"type": "integer"}, "1 250 000", 1250000),
        ({"type": "boolean"}, "on", True),
        ({"type": "string", "maxLength": 500}, " two\r\nlines ", "two\nlines"),
        ({"type": "string", "format": "date"}, "2030-1-2", "2030-01-02"),
        ({"enum": ["a", 2, None]}, "1", 2),
        ({"enum": ["a", 2, None]}, "2", None),
        ({"oneOf": [{"const": "eu", "title": "Europe"}, {"const": "us"}]}, "0", "eu"),
        ({"type": "array", "items": {"$ref": "#/$defs/size"}}, ["0", "2"], ["S", "L"]),
        ({"anyOf": [{"$ref": "#/$defs/size"}, {"type": "null"}]}, "1", "M"),
        ({"type": ["integer", "null"]}, "0", 0),
        ({"type": "object"}, '{"id": 9223372036854775807}', {"id": 2**63 - 1}),
        (True, "[1]", [1]),
    ],
)
def test_each_kind_of_field(engine, scenes, approver, schema, typed, value):
    properties = {"field": schema, "left empty": {"type": "string"}}
    properties["none ticked"] = {"type": "array", "minItems": 1, "items": {"enum": ["a"]}}
    run = scenes.approval(schema={"properties": properties, "$defs": {"size": {"enum": ["S", "M", "L"]}}})
    assert "Left empty" in text_of(approver.get("/approvals/"))
    assert answer(approver, run, value0=typed, comment=" Fine ").status_code == 302
    engine.settle()
    assert run.result == {"approved": True, "by": "approver", "why": "Fine", "values": {"field": value}}


def test_a_schema_that_is_not_an_object_and_none_at_all(engine, scenes, approver):
    single, bare = scenes.approval(schema={"type": "integer"}), scenes.approval()
    answer(approver, single, value0="7")
    answer(approver, bare)
    engine.settle()
    assert (single.result["values"], bare.result["values"]) == (7, None)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("", "required"),
        ("1,250", "Type 1250 or 1.25."),
        ("1.000", "Type 1000 or 1."),
        ("1.5", "a whole number"),
        ("0", "Must be at least 1."),
    ],
)
def test_a_bad_value_is_refused_beside_its_field(scenes, approver, typed, said):
    run = scenes.approval(schema=AMOUNT)
    page = answer(approver, run, value0=typed, comment="Half typed")
    assert page.status_code == 400
    assert said in page.context["card"].form.errors["value0"][0]
    assert b'value="Half typed"' in page.content
    assert run.callbacks


def test_an_odd_schema_does_not_break_the_inbox(scenes, approver):
    properties = {"loop": {"$ref": "#/properties/loop"}, "odd": {"$ref": "#/odd"}, "lost": {"$ref": "#/no/where"}}
    scenes.approval(schema={"properties": properties, "odd": {"type": "integer", "minimum": "low", "anyOf": 3}})
    scenes.approval(schema={"properties": {f"p{number}": {} for number in range(2000)}})
    assert [len(card.form.questions) for card in cards_of(approver.get("/approvals/"))] == [3, 1]


def test_a_rejection_needs_no_values_and_is_an_answer(engine, scenes, approver):
    run = scenes.approval("Refund?", schema=AMOUNT)
    answer(approver, run, "reject", value0="not a number", comment="Too much")
    engine.settle()
    assert run.result == {"approved": False, "by": "approver", "why": "Too much", "values": None}
    assert all(part in text_of(approver.get("/approvals/decided/")) for part in ("Refund?", "Rejected", "Too much"))
    clock.advance(15 * 86400)
    assert "Refund?" not in text_of(approver.get("/approvals/decided/"))


def test_a_plain_callback_takes_json_or_an_error(engine, scenes, approver):
    approved, rejected = scenes.callback(), scenes.callback()
    assert "not valid JSON" in text_of(answer(approver, approved, result="yes"))
    answer(approver, approved, result=' {"n": 1.10}\r\n')
    answer(approver, rejected, "reject", error_type="Forged", comment="Not her hand")
    engine.settle()
    assert approved.result == '{"n": 1.10}'
    assert (rejected.row.error_type, rejected.row.error_message) == ("Forged", "Not her hand")


def test_only_the_group_may_answer(engine, scenes, admin):
    run = scenes.approval(group="finance")
    assert "Only members of the group finance" in text_of(admin.get("/approvals/"))
    assert not cards_of(admin.get("/approvals/?mine=1"))
    assert answer(admin, run).status_code == 403
    get_user_model().objects.get().groups.add(Group.objects.create(name="finance"))
    assert answer(admin, run).status_code == 302


def test_several_at_once_each_stand_or_fall_alone(engine, scenes, approver):
    good, unfilled, taken = scenes.approval(schema=AMOUNT), scenes.approval(schema=AMOUNT), scenes.approval("Taken")
    ids = [run.callbacks[0] for run in (good, unfilled, taken)]
    actions.fail_callback(ADMIN, ids[2])
    posted = {"approve": "picked", "picked": [*ids, "unknown"], "comment": "Batch 7", f"{ids[0]}-value0": "5"}
    page = approver.post("/approvals/", posted | {"shown": " ".join(ids)})
    engine.settle()
    assert (good.result["values"], good.result["why"]) == ({"amount": 5}, "Batch 7")
    assert [card.callback.id for card in cards_of(page) if not card.ending] == [ids[1]]
    assert "test-admin already rejected this callback." in text_of(page)
    assert b'value="Batch 7"' in page.content
    assert "Tick the ones" in text_of(approver.post("/approvals/", {"reject": "picked"}))


def test_a_form_shows_its_limits_and_takes_its_own_default(engine, scenes, approver):
    properties = {"rate": {"type": "number", "default": 1.125, "exclusiveMinimum": 0, "multipleOf": 0.005}}
    run = scenes.approval(schema={"properties": properties | {"note": {"type": "string", "maxLength": 5}}})
    page = approver.get("/approvals/")
    assert all(hint in text_of(page) for hint in ("More than 0, in steps of 0.005.", "At most 5 characters."))
    default = cards_of(page)[0].form["value0"].value()
    assert "Must have at most 5 characters; it has 7." in text_of(answer(approver, run, value1="too big"))
    answer(approver, run, value0=default)
    engine.settle()
    assert run.result["values"] == {"rate": 1.125}


def test_cards_keep_their_places_and_say_what_became_of_them(engine, scenes, approver):
    taken, stopped, deleted, paused, waits = (scenes.approval() for _ in range(5))
    late = scenes.approval(timeout=60)
    first = approver.get("/approvals/")
    actions.fail_callback(ADMIN, taken.callbacks[0], comment="No receipt")
    actions.pause(ADMIN, paused.id)
    actions.succeed_callback(ADMIN, paused.callbacks[0])
    for run in (stopped, deleted):
        actions.stop(ADMIN, run.id)
    actions.delete(ADMIN, deleted.id)
    urgent = scenes.approval(timeout=90)
    clock.advance(61)

    page = approver.get(first.context["live_address"])
    assert page.context["shown"] == f"{first.context['shown']} {urgent.callbacks[0]}"
    labels = {card.callback.execution_id: card.ending and card.ending.label for card in cards_of(page) if card}
    expected = {taken: "Rejected", stopped: "Stopped", paused: "Approved", late: "Timed out", waits: None, urgent: None}
    assert labels == {run.id: label for run, label in expected.items()}
    assert all(said in text_of(page) for said in ("No receipt", "when it is resumed", "It has been deleted"))
    assert page.content.count(b'name="approve"') == 3  # two cards, and the bar


def test_paging_passes_over_nothing_and_never_says_that_nothing_waits(scenes, approver, monkeypatch):
    monkeypatch.setattr(waiting, "_PER_PAGE", 2)
    ids = [scenes.approval(timeout=seconds).callbacks[0] for seconds in (100, 200, 300, 400)]
    first = approver.get("/approvals/")
    second = f"/approvals/?cursor={first.context['listed'].next}"
    page = approver.post("/approvals/", {"approve": ids[0], "shown": first.context["shown"]})
    assert "Next page" not in text_of(page)
    assert "2 more wait for an answer. Show only what still waits" in text_of(page)

    page = approver.post(second, {"reject": "picked", "picked": ids[2:], "shown": " ".join(ids[2:])})
    assert "1 more waits for an answer" in text_of(page)
    assert approver.get(second).url == "/approvals/"


def test_limits_on_functions_data_and_role(scenes):
    run = scenes.approval(details="Secret detail", input={"card": "4242"})
    elsewhere, blind = signed_in("approver", "a", functions=["other"]), signed_in("approver", "b", sees_data=False)
    address = f"/approvals/{run.callbacks[0]}/"
    assert not cards_of(elsewhere.get("/approvals/"))
    assert elsewhere.get(address).status_code == elsewhere.get(f"{address}input/").status_code == 404
    for page in (blind.get("/approvals/"), blind.get(address)):
        assert "Refund 120" in text_of(page)
        assert b"Secret" not in page.content
        assert "4242" not in text_of(page).replace(str(run.id), "")
    assert blind.get(f"{address}input/").status_code == 403
    viewer = signed_in("viewer")
    assert viewer.get(f"{address}input/").json() == {"card": "4242"}
    assert answer(viewer, run).status_code == viewer.post("/approvals/", {"approve": "picked"}).status_code == 403
