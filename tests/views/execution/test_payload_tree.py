"""A payload of any size can be opened to its last value, searched and copied."""

import html
import json
import re

from playwright.sync_api import expect

from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.views.scenes import text_of, url

INPUT = "events/1/payload/"


def orders(count):
    return {
        "orders": [{"id": number, "lines": [{"sku": f"SKU-{number}", "note": "n" * 40}]} for number in range(count)]
    }


def opened(client, address, query="top"):
    """The HTML of every part that a user could reach by clicking."""
    part = client.get(f"{address}?{query}").text
    assert len(part) < 100_000
    further = re.findall(r'data-(?:part|more-text)="([^"]*)"', part)
    return part + "".join(opened(client, address, html.unescape(query)) for query in further)


def test_every_value_is_reached_exactly_once(scenes, admin):
    deep = json.loads("[" * 30 + '"SKU-deep"' + "]" * 30)
    run = scenes.callback({"a.b": [f"SKU-{number}" for number in range(10_150)], "": deep} | orders(3))
    found = re.findall(r"SKU-(\w+)", opened(admin, url(run, INPUT)))
    assert sorted(found) == sorted([*map(str, range(10_150)), "deep", "0", "1", "2"])


def test_a_long_text_comes_in_pieces(scenes, admin):
    run = scenes.callback({"text": "<" + "x" * 30_000 + "end"})
    whole = opened(admin, url(run, INPUT))
    assert sum(map(len, re.findall("x{2,}", whole))) == 30_000
    assert "&lt;x" in whole
    assert whole.endswith("xend")


def test_search_finds_names_and_values_in_any_case(scenes, admin):
    address = url(scenes.callback(orders(120) | {"paid": True, "text": "x" * 9000 + "<Needle>" + "y" * 9000}), INPUT)

    def found(text, start=0):
        return text_of(admin.get(address, {"find": text, "from": start}))

    assert found(" sku-119 ") == "orders[119].lines[0].sku SKU-119"
    assert found("TRUE") == "paid true"
    assert found("<needle>") == f"text …{'x' * 60} <Needle> {'y' * 60}…"
    assert found("lines").endswith("orders[49].lines 1 item Show more matches")
    assert found("lines", 100).endswith("orders[119].lines 1 item")
    assert found(".*") == "Nothing holds “.*”."


def test_the_history_shows_a_steps_result_as_the_handler_saw_it(scenes, admin):
    run = scenes.declined()
    address = url(run, f"events/{next(event.number for event in run.events if event.type == 'StepSucceeded')}/payload/")
    assert f'data-url="{address}"' in admin.get(url(run, "history/")).text
    assert text_of(admin.get(f"{address}?top")) == "seats 2 items 0 1 1 2"
    assert signed_in("viewer", sees_data=False).get(f"{address}?top").status_code == 403


def test_a_garbled_part_is_refused(scenes, admin):
    address = url(scenes.callback(orders(1)), INPUT)
    for query, status in {"at=7": 404, "at=0.0.0.0": 404, "at=-1": 400, "at=0&from=x": 400, "at=0&from=9": 200}.items():
        assert admin.get(f"{address}?{query}").status_code == status, query


def test_a_500_kb_input_opens_searches_and_copies_through_refreshes(engine, scenes, tab):
    value = orders(5500)
    run = scenes.callback(value)
    page = tab(url(run), viewport=PHONE, permissions=["clipboard-read", "clipboard-write"])
    tree = page.locator("#input")
    tree.scroll_into_view_if_needed()
    for branch in ("5,500 items", "5,400 to 5,499", "5499"):
        tree.get_by_text(branch, exact=True).click()
    tree.locator("details[open] details[open] details[open]").get_by_text("lines").click()
    tree.locator("details[open] details[open] details[open] details[open]").get_by_text("2 fields").click()
    expect(tree.get_by_text("SKU-5499")).to_be_visible()

    engine.answer(run)
    expect(page.locator("#status")).to_have_text("Succeeded")
    expect(tree.get_by_text("SKU-5499")).to_be_visible()
    tree.get_by_role("searchbox").fill("sku-1234")
    expect(tree.get_by_text("orders[1234].lines[0].sku")).to_be_visible()
    assert_accessible(page)
    tree.get_by_role("button", name="Copy the input").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == value
