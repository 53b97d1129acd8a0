"""The real web server, set up by its variables alone."""

import pytest
import requests

from executions.auth import group_roles
from tests.support.product import free_port
from tests.support.runs import ADMIN

pytestmark = pytest.mark.slow


def test_three_variables_turn_it_on(running_provider, launch):
    provider, port = running_provider, free_port()
    provider.alterations.clear()
    provider.set_claims("u1", groups=["staff"])
    group_roles.create(ADMIN, "provider", "staff", "viewer")
    web = launch("web", port=port, environment=provider.register(f"http://127.0.0.1:{port}/accounts/oidc/callback/"))
    with requests.Session() as browser:
        assert "Continue with single sign-on" in browser.get(web.url).text
        away = browser.get(f"{web.url}/accounts/oidc/?next=/settings/", allow_redirects=False)
        back = browser.get(provider.authorize(away.headers["Location"], "u1"))
    assert (back.url, "Viewer" in back.text) == (f"{web.url}/settings/", True)


def test_passwords_cannot_be_turned_off_without_a_provider(launch):
    refused = launch.command("web", environment={"DURABLE_PASSWORD_SIGN_IN": " Off "})
    assert refused.returncode != 0
    assert "nobody could sign in" in refused.stderr
    assert "Traceback" not in refused.stderr
