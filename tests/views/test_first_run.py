import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PASSWORD
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_from_the_printed_link_to_a_counted_success_on_real_processes(launch, chromium):
    product = launch("up", "--demo")
    link = eventually(lambda: re.search(r"http://\S+/first-admin/\S+", product.output), what="the link")[0]
    page, errors = chromium.new_page(viewport=DESKTOP), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(link)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("#failures")).to_contain_text("CardDeclined", timeout=120_000)
    expect(page.locator("#processes").get_by_text("Live")).to_have_count(2)

    page.get_by_role("link", name="Functions").click()
    page.get_by_label("Start shipping-rate").click()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/executions/*/")
    expect(page.locator("#status")).to_have_text("Succeeded")
    page.goto(f"{product.url}/functions/shipping-rate/")
    expect(page.locator("#figures")).to_contain_text("100%")
    assert not errors
