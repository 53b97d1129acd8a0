"""The product behind a real nginx that ends TLS, configured as the manual says: at the root and under a sub-path."""

import json
import re
import urllib.request

import pytest
from playwright.sync_api import expect

from durable_admin import Client
from tests.notifications.receiver import SECRET, Receiver
from tests.support.browser import PASSWORD, chromium  # noqa: F401
from tests.support.lambda_api import lambda_client, new_key
from tests.support.nginx import nginx
from tests.support.product import ROOT, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
LOCATION = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.DOTALL)[1]
PAGES = ("", "executions/", "functions/", "functions/ask/", "approvals/", "jobs/", "settings/", "api/v1/docs")


@pytest.mark.parametrize(
    ("sub_path", "strips"),
    [("", False), ("/tools/durable", False), ("/durable", True)],
    ids=["at the root", "path in the public URL", "SCRIPT_NAME and a proxy that strips it"],
)
def test_pages_apis_and_links_work(launch, chromium, tmp_path, monkeypatch, sub_path, strips):  # noqa: F811
    port, upstream = free_port(), free_port()
    origin = f"https://localhost:{port}"
    base = origin + sub_path
    location = LOCATION.replace("location / ", f"location {sub_path}/ ").replace(":8000", f":{upstream}{'/' * strips}")
    variables = {"DURABLE_PUBLIC_URL": origin, "SCRIPT_NAME": sub_path} if strips else {"DURABLE_PUBLIC_URL": base}

    with Receiver() as receiver, nginx(tmp_path / "nginx", port, location) as certificate:
        variables |= {"DURABLE_WEBHOOK_URL": receiver.url, "DURABLE_WEBHOOK_SECRET": SECRET}
        product = launch("up", "--functions=tests.api.handlers", environment=variables, port=upstream)
        assert f"is running at {base}/\n" in product.output
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setattr(urllib.request, "_opener", None)  # which may have read the trusted certificates already

        context = chromium.new_context(ignore_https_errors=True)
        page, faults = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((f"{base}/", "data:")) or faults.append(sent.url))
        page.goto(eventually(lambda: re.search(r"https://\S+first-admin\S+", product.output))[0])
        for field, text in {"username": "admin", "password1": PASSWORD, "password2": PASSWORD}.items():
            page.locator(f"[name={field}]").fill(text)
        page.get_by_role("button", name="Create admin").click()
        expect(page).to_have_url(f"{base}/")
        assert {(cookie["secure"], cookie["path"]) for cookie in context.cookies()} == {(True, sub_path or "/")}

        key = new_key()
        durable, aws = Client(base, key.token), lambda_client(key, base, verify=str(certificate))
        assert durable.run("echo", "through the admin API") == "through the admin API"
        assert json.load(aws.invoke(FunctionName="echo:$LATEST", Payload="7")["Payload"]) == 7
        arn = aws.invoke(FunctionName="ask", InvocationType="Event")["DurableExecutionArn"]
        assert aws.get_durable_execution_history(DurableExecutionArn=arn, MaxItems=1)["Events"]

        link = eventually(receiver.messages)[0]["data"]["execution"]["url"]
        for address in (*(f"{base}/{path}" for path in PAGES), link):
            reply = page.goto(address)
            assert (reply.status, reply.headers["strict-transport-security"]) == (200, "max-age=31536000"), address
            targets = page.evaluate("[...document.querySelectorAll('a[href]')].map(link => link.href)")
            assert [to for to in targets if to.startswith(origin) and not to.startswith(f"{base}/")] == []
        page.locator("#do-stop").click()
        with page.expect_navigation():
            page.locator("#dialog button.danger").click()
        eventually(lambda: aws.get_durable_execution(DurableExecutionArn=arn)["Status"] == "STOPPED")
        assert faults == []

        page.goto("about:blank")  # or a live refresh would race the sign-out
        context.clear_cookies()
        page.goto(link)
        page.locator("[name=username]").fill("admin")
        page.locator("[name=password]").fill(PASSWORD)
        page.locator("[name=password]").press("Enter")
        expect(page).to_have_url(link)
        context.close()
