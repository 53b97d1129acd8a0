"""The app inside a team's own Django project: INSTALLED_APPS and one include()."""

import html
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import boto3
import pytest

from durable_admin import Client
from tests.support.product import ROOT, free_port

pytestmark = pytest.mark.slow

MANAGE = Path(__file__).parent / "project/manage.py"
PASSWORD = "only for this test"
MAIN_PAGES = ("", "executions/", "approvals/", "functions/", "functions/ship/", "jobs/", "retention/", "settings/")


class Shop:
    def __init__(self, folder, database):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("DURABLE")}
        self.environment |= {"SHOP_DATABASE": database, "PYTHONPATH": str(ROOT), "DJANGO_SUPERUSER_PASSWORD": PASSWORD}
        self.browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

    def manage(self, *arguments):
        command = [sys.executable, MANAGE, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True)

    def run(self, *arguments):
        process = self.manage(*arguments)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output
        return output

    def get(self, path, form=None):
        with self.browser.open(self.url + path, form and urlencode(form).encode(), timeout=60) as reply:
            return reply.read().decode(errors="replace")


@pytest.fixture
def shop(tmp_path, empty_database):
    shop = Shop(tmp_path, empty_database or f"sqlite:///{tmp_path}/shop.sqlite3")
    assert "no issues" in shop.run("check")
    shop.run("migrate")
    shop.run("makemigrations", "--check", "--dry-run")
    shop.run("createsuperuser", "--noinput", "--email=admin@example.com", "--username=admin")
    with shop.manage("up", f"--port={shop.port}") as up:
        try:
            assert f"running at {shop.url}/ops/durable/" in up.stdout.readline()
            yield shop
        finally:
            up.terminate()


def test_it_runs_beside_the_projects_own_users_urls_templates_and_celery(shop):
    key = json.loads(shop.run("create_key", "script", "--role", "operator"))
    client = Client(f"{shop.url}/ops/durable", key["token"])

    cancelled, placed = (json.loads(shop.get(path)) for path in ("/order/?cancel", "/order/"))
    assert (placed["celery"], placed["login"]) == ("shop", "/accounts/login/")
    assert client.result(placed["id"], timeout=60) == {"shipped": 1, "celery": "shop"}
    assert "The shop's own" in shop.get("/accounts/login/")
    assert "the shop's own" in shop.get("/assets/app.css")

    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', shop.get("/ops/durable/"))[1]
    sign_in = {"username": "admin@example.com", "password": PASSWORD, "csrfmiddlewaretoken": token}
    shop.get("/ops/durable/accounts/login/", sign_in)
    page = shop.get(f"/ops/durable/executions/{placed['id']}/")
    assert "ship" in page
    links = {html.unescape(link) for link in re.findall(r'(?:href|src)="(/[^"#]*)', page)}
    assert {f"/ops/durable/{path}" for path in MAIN_PAGES} <= links
    for link in links:
        assert link.startswith(("/ops/durable/", "/assets/"))
        for further in re.findall(r'(?:href|src|action|data-url)="(/[^"#]*)', shop.get(link)):
            assert further.startswith(("/ops/durable/", "/assets/")), link
    assert placed["id"] in shop.get("/ops/durable/executions/?function=ship&status=SUCCEEDED")

    # The project's language writes 2592000 as 2.592.000, which the form could not read back.
    configure = "/ops/durable/functions/ship/configure/"
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', shop.get(configure))[1]
    assert "Saved." in shop.get(configure, {"execution_timeout": "30 d", "csrfmiddlewaretoken": token})
    assert 'name="execution_timeout" value="2592000"' in shop.get(configure)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        shop.get(f"/ops/durable/executions/{cancelled['id']}/")

    aws = boto3.client(
        "lambda",
        endpoint_url=f"{shop.url}/ops/durable",
        region_name="us-east-1",
        aws_access_key_id=key["access_key_id"],
        aws_secret_access_key=key["secret_access_key"],
    )
    reply = aws.invoke(FunctionName="ship", Payload=b'{"order": 0}')
    assert json.load(reply["Payload"])["shipped"] == 0
