from collections import Counter

from playwright.sync_api import expect
from pydantic import BaseModel

from tests.support.browser import chromium, site, tab  # noqa: F401


def test_no_two_schemas_share_a_name(client):
    """In the OpenAPI document one would silently replace the other."""

    def descendants(kind):
        return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}

    described = client.get("/api/v1/openapi.json").json()["components"]["schemas"]
    names = Counter(kind.__name__ for kind in descendants(BaseModel) if kind.__module__.startswith("executions.api"))
    assert [name for name in described if names[name] > 1] == []


def test_a_route_can_be_tried_from_the_docs_without_a_cdn(api, tab, site):  # noqa: F811
    page, requested = tab("/api/v1/", role=None), []
    page.on("request", lambda request: requested.append(request.url))
    page.reload()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(api.credentials.token)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()
    page.get_by_text("Get Caller").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("key:admin")
    assert [url for url in requested if not url.startswith((site, "data:", "blob:"))] == []
