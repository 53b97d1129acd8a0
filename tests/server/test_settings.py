"""The stand-alone product's settings: behind a TLS proxy, on plain loopback, and as JSON logs."""

import http.client
import json
import re
from contextlib import closing
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured

from durable_admin import variables
from tests.support.runs import Run
from tests.support.waiting import eventually

PUBLIC = {"DURABLE_PUBLIC_URL": " https://Durable.example.com/ "}
THROUGH_THE_PROXY = {"Host": "durable.example.com", "X-Forwarded-Proto": "https"}


def fetch(web, path, headers, form=None):
    with closing(http.client.HTTPConnection("127.0.0.1", web.port, timeout=60)) as connection:
        posting = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers | posting)
        response = connection.getresponse()
        response.text = response.read().decode()
    response.cookies = SimpleCookie()
    for line in response.headers.get_all("Set-Cookie", []):
        response.cookies.load(line)
    return response


def sign_in(web, headers, origin):
    page = fetch(web, "/accounts/login/", headers)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    form = {"username": "operator", "password": "a made-up password", "csrfmiddlewaretoken": token}
    sent = {"Cookie": f"csrftoken={page.cookies['csrftoken'].value}", "Origin": origin}
    return fetch(web, "/accounts/login/", headers | sent, form)


def test_check_deploy_is_clean_behind_a_tls_proxy(launch):
    checked = launch.command("check", "--deploy", "--fail-level=WARNING", environment=PUBLIC)
    assert (checked.returncode, checked.stdout) == (0, "System check identified no issues (2 silenced).\n")


def test_behind_a_proxy_https_is_enforced_and_loopback_still_works(launch):
    password = PBKDF2PasswordHasher().encode("a made-up password", "made-up-salt", iterations=1)
    User.objects.create(username="operator", password=password, is_superuser=True)
    web = launch("web", environment=PUBLIC | {"DURABLE_INTERNAL_HOSTS": "web"})

    secure = sign_in(web, THROUGH_THE_PROXY, "https://durable.example.com")
    assert (secure.status, secure.cookies["sessionid"]["secure"]) == (302, True)
    assert secure.headers["Strict-Transport-Security"] == "max-age=31536000"
    for host in ("durable.example.com", "localhost"):
        plain = fetch(web, "/executions/", {"Host": host, "X-Forwarded-Proto": "http"})
        assert (plain.status, plain.headers["Location"]) == (301, f"https://{host}/executions/")
    assert fetch(web, "/executions/", {"Host": "durable.example.com"}).status == 301
    assert fetch(web, "/accounts/login/", THROUGH_THE_PROXY | {"Host": "other.example.com"}).status == 400

    local = sign_in(web, {}, web.url)
    assert (local.status, local.cookies["sessionid"]["secure"]) == (302, "")
    assert "Strict-Transport-Security" not in local.headers
    assert fetch(web, "/metrics", {"Host": "web:8000"}).status == 401
    assert fetch(web, "/healthz", {"Host": "any-name-at-all", "X-Forwarded-For": "127.0.0.1"}).status == 200


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DURABLE_PUBLIC_URL", "durable.example.com"),
        ("DURABLE_TLS_PROXY", "perhaps"),
        ("DURABLE_LOG_FORMAT", "xml"),
        ("DATABASE_URL", "sqlite://:memory:"),
        ("REDIS_URL", "localhost"),
    ],
)
def test_a_wrong_variable_stops_start_up_with_its_name(launch, name, value):
    stopped = launch.command("scheduler", environment={name: value})
    assert stopped.returncode == 1
    assert name in stopped.stderr
    assert "Traceback" not in stopped.stderr


def test_hosts_may_be_typed_with_scheme_port_and_wildcard(monkeypatch):
    monkeypatch.setenv("HOSTS", " https://One.example.com:8443/, *.example.org two:8000,,[::1]:80 *")
    assert variables.hosts("HOSTS") == ["one.example.com", ".example.org", "two", "[::1]", "*"]


@pytest.mark.parametrize(
    ("script_name", "public_url", "expected"),
    [
        ("", "", ""),
        ("/", "https://example.com/", ""),
        (" durable/ ", "https://example.com", "/durable"),
        ("", "https://example.com/tools/durable/", "/tools/durable"),
        ("/durable", "https://example.com/durable/", "/durable"),
        ("/one", "https://example.com/two", None),
        ("https://example.com/durable", "", None),
        ("/a/../b", "", None),
    ],
)
def test_either_variable_gives_the_sub_path(monkeypatch, script_name, public_url, expected):
    monkeypatch.setenv("SCRIPT_NAME", script_name)
    monkeypatch.setenv("DURABLE_PUBLIC_URL", public_url)
    if expected is None:
        with pytest.raises(ImproperlyConfigured, match="SCRIPT_NAME"):
            variables.sub_path(variables.public_url())
    else:
        assert variables.sub_path(variables.public_url()) == expected


def test_json_logs_carry_the_execution_id(launch, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import logging\n"
        "from durable_admin import durable_function\n"
        "@durable_function\n"
        "def noisy(event, context):\n"
        "    logging.getLogger('shop').warning('two\\nlines', extra={'order': 7, 'rate': float('nan')})\n"
    )
    worker = launch("worker", "--functions=noisy.py", environment={"DURABLE_LOG_FORMAT": "JSON"})
    runs = [Run.start("noisy").ended() for _ in range(2)]
    eventually(lambda: worker.output.count("Invocation 1") == 2)

    lines = [json.loads(line, parse_constant=pytest.fail) for line in worker.output.splitlines()]
    for run in runs:
        about = {line["logger"]: line for line in lines if line.get("execution_id") == str(run.id)}
        assert (about["shop"]["message"], about["shop"]["level"], about["shop"]["order"]) == (
            "two\nlines",
            "WARNING",
            7,
        )
        assert about["executions.invocations"]["function"] == "noisy"
