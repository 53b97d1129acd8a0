import pytest
from playwright.sync_api import expect

from executions.auth import first_admin
from tests.support.browser import PHONE, assert_accessible

pytestmark = pytest.mark.slow


def at_the_provider(page, subject):
    page.locator("[name=subject]").fill(subject)
    page.get_by_role("button", name="Sign in").click()


def give_role(page, group, role, function=None):
    page.get_by_role("link", name="Give a group a role").click()
    page.locator("[name=name]").fill(group)
    page.locator(f"[name=role][value={role}]").check()
    if function:
        page.get_by_label("Only some").check()
        page.get_by_label(function, exact=True).check()
        assert_accessible(page)
    page.get_by_role("button", name="Give role").dblclick()
    expect(page.get_by_role("link", name=f"Edit {group}")).to_be_visible()


def test_a_new_installation_without_passwords_lets_a_team_in(provider, configure, settings, engine, site, tab):
    configure(**provider.register(f"{site}/accounts/oidc/callback/"))
    settings.DURABLE_PASSWORD_SIGN_IN = False
    for name in ("pay", "ship"):
        engine.function(name=name)(lambda event, context: None)
    shipment = engine.start("ship")
    provider.set_claims("u1", email="lead@example.com", email_verified=True)
    provider.set_claims("u2", email="dev@example.com", email_verified=True, groups=["staff", "payments"])

    admin = tab(first_admin.link_path(), role=None)
    admin.get_by_role("link", name="Continue with single sign-on").click()
    at_the_provider(admin, "u1")
    expect(admin.get_by_role("heading", name="Overview")).to_be_visible()

    colleague = tab(f"/executions/{shipment.id}/", role=None, viewport=PHONE, allow=["403", "404"])
    colleague.get_by_role("link", name="Continue with single sign-on").click()
    at_the_provider(colleague, "u2")
    expect(colleague.get_by_text("none of your groups has a role")).to_be_visible()
    assert_accessible(colleague)

    admin.goto("/settings/")
    admin.get_by_role("link", name="Groups and sign-on").click()
    give_role(admin, "staff", "viewer"), give_role(admin, "payments", "operator", "pay")
    admin.get_by_role("link", name="Check the provider").click()
    expect(admin.get_by_role("heading", name="The provider is answering")).to_be_visible()

    colleague.get_by_role("link", name="Use another account").click()
    at_the_provider(colleague, "u2")
    expect(colleague.get_by_text("You have other access")).to_be_visible()
    colleague.get_by_role("button", name="Switch to viewer").click()
    expect(colleague.get_by_text("Succeeded").first).to_be_visible()
    assert colleague.url == f"{site}/executions/{shipment.id}/"
    colleague.goto("/settings/")
    assert_accessible(colleague)

    admin.goto("/settings/users/")
    admin.get_by_role("link", name="Add user").click()
    admin.get_by_label("Username").fill("auditor@example.com")
    admin.get_by_role("button", name="Add user").click()
    expect(admin.get_by_text("Not yet signed in")).to_be_visible()
    admin.get_by_role("link", name="Edit dev@example.com").click()
    admin.get_by_label("May sign in").uncheck()
    admin.get_by_role("button", name="Save").click()
    expect(admin.get_by_text("Deactivated")).to_be_visible()
    colleague.reload()
    expect(colleague.get_by_role("heading", name="Sign in")).to_be_visible()
    admin.set_viewport_size(PHONE)
    for name in ("users", "sign-on"):
        admin.goto(f"/settings/{name}/")
        assert_accessible(admin)
