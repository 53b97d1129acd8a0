"""The whole product, as real processes, through a browser alone."""

import json

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher, make_password
from playwright.sync_api import expect

from examples.orders import an_order
from tests.support.browser import DESKTOP, PASSWORD, make_user
from tests.support.runs import Run
from tests.views.scenes import act

pytestmark = pytest.mark.slow


def test_an_order_survives_sigkill_and_repeats_no_step(launch, chromium):
    user = make_user("operator")
    user.password = make_password(PASSWORD, hasher=PBKDF2PasswordHasher())  # the product has no quick hasher
    user.save()
    product = launch("up", "--demo")
    page = chromium.new_page(base_url=product.url, viewport=DESKTOP)
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto("/executions/start/?function=order")
    page.get_by_label("Username").fill("operator")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.locator("textarea[name=input]").fill(json.dumps(an_order(2**63 - 1)))
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#timeline")).to_be_visible()
    run = Run(page.url.split("/")[-2])

    for step in ("price", "charge", "cancellation window", "approval"):
        expect(page.locator("#operations").get_by_role("link", name=step, exact=True)).to_be_visible(timeout=90_000)
    expect(page.locator("#why")).to_contain_text("for an answer to approval")
    product.kill()
    expect(page.get_by_text("The server is unreachable.")).to_be_visible()
    launch("up", "--demo", port=product.port)
    expect(page.get_by_text("The server is unreachable.")).to_be_hidden()

    act(page, "Resolve callback", "Approve")
    expect(page.locator("#status")).to_have_text("Succeeded", timeout=90_000)
    expect(page.locator("#result")).to_contain_text("TRK-9223372036854775807")
    started = [event.name for event in run.events if event.type == "StepStarted"]
    assert started == ["price", "charge", "charge", "approval submitter", "pick", "pick", "pick"]
    assert len([line for line in run.logs if line.startswith("Charging")]) == 2
    assert [error for error in errors if "net::ERR_" not in error] == []
