from playwright.sync_api import expect

from executions.scheduler import statistics
from tests.support.browser import assert_accessible, signed_in
from tests.support.jobs import run_jobs


def test_says_which_code_can_be_deleted(engine, alive, tab):
    for version, aliases in {1: [], 2: [], 3: ["prod"], 4: [], 5: []}.items():
        engine.function(lambda event, context: context.wait(60), name="job", version=version, aliases=aliases)
    engine.start("job:2")
    engine.start("job:4")
    page = tab("/functions/")
    expect(page.get_by_text("v1 · can be deleted")).to_be_visible()
    alive("worker", functions=["job:1", "job:2", "job:3", "job:5"])
    page.get_by_role("link", name="job", exact=True).click()
    verdicts = [
        "New starts use it",
        "no live worker has it",
        "An alias points",
        "Live executions need",
        "Can be deleted",
    ]
    expect(page.locator("#versions tbody tr")).to_contain_text(verdicts)


def test_shows_the_success_rate(shop):
    for plan in ("succeed", "succeed", "fail"):
        shop.order(plan)
    statistics.tally()
    client = signed_in("viewer", functions=["order"])
    assert "66.6%" in client.get("/functions/order/").text
    assert "66.6%" in client.get("/functions/").text
    assert "email" not in client.get("/functions/").text
    assert client.get("/functions/email/").status_code == 404


def test_configuration_is_checked_and_applies_to_new_executions(shop, tab):
    earlier = shop.order()
    page = tab("/functions/order/")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Retention").fill("91")
    page.get_by_label("Execution timeout").fill("2 h")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("from 1 to 90")
    assert_accessible(page)
    page.get_by_label("Retention").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Overrides the code's 1 d")).to_be_visible()
    assert (earlier.row.execution_timeout, shop.order().row.execution_timeout) == (86400, 7200)


def test_a_pause_holds_new_starts_until_resumed(shop, engine, tab):
    page = tab("/functions/order/", "operator")
    page.get_by_role("link", name="Pause", exact=True).click()
    page.get_by_role("button", name="Pause function").click()
    expect(page.get_by_text("New starts are accepted and held")).to_be_visible()
    runs = [shop.order() for _ in range(3)]
    assert {run.status for run in runs} == {"PAUSED"}

    page.get_by_role("link", name="Resume").click()
    page.get_by_label("Executions a second").fill("0,5")
    page.get_by_role("button", name="Resume function").click()
    expect(page.get_by_text("at up to 0.5 a second")).to_be_visible()
    run_jobs(engine, 6)
    assert {run.status for run in runs} == {"SUCCEEDED"}
