import json
import re
from urllib.parse import quote

import pytest
from django.db import OperationalError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from executions import limits
from executions.auth import group_roles, lookup, users
from executions.models import Execution
from executions.services import bulk
from tests.support.api import Api
from tests.support.runs import ADMIN

START = "/functions/echo/executions"
BODIES = {
    "cut short": (b'{"input": {"a": 1', 400, "not valid JSON"),
    "trailing comma": (b'{"input": 1,}', 400, "not valid JSON"),
    "two documents": (b'{"input": 1} {"input": 2}', 400, "not valid JSON"),
    "form encoding": (b"input=1", 400, "not valid JSON"),
    "not an object": (b"[1]", 400, "must be a JSON object"),
    "NaN": (b'{"input": NaN}', 400, "NaN"),
    "NUL byte": (b'{"input": "a\x00"}', 400, "NUL"),
    "NUL in the reason": (rb'{"reason": "a\u0000"}', 400, "NUL"),
    "NUL in the name": (rb'{"name": "a\u0000"}', 400, "execution name"),
    "lone surrogate": (rb'{"input": "\ud800"}', 400, "lone surrogate"),
    "not UTF-8": (b'{"input": "\xe9"}', 400, "not UTF-8"),
    "too deep": (b'{"input": ' + b"[" * 300 + b"]" * 300 + b"}", 400, "256 levels"),
    "far too deep": (b'{"input": ' + b"[" * 100_000, 400, "256 levels"),
    "endless number": (b'{"input": ' + b"9" * 5000 + b"}", 400, "digits"),
    "member twice": (b'{"input": 1, "input": 2}', 400, "twice"),
    "endless fields": (b"{" + b'"a": 1,' * 1_000_000, 400, "over 100 fields"),
    "input not wrapped": (b'{"order": 1}', 400, "order: There is no such field"),
    "wrong type": (b'{"name": 5}', 400, "name: Input should be a valid string"),
    "input too large": (b'{"input": "' + b"x" * limits.INPUT_BYTES + b'"}', 413, "6 MB"),
    "body too large": (b" " * 21 * limits.MB, 413, "larger than the limit"),
}


def assert_problem(reply, status, cause):
    assert (reply.status_code, reply["Content-Type"]) == (status, "application/problem+json")
    assert reply.json()["status"] == status
    assert {"type", "title", "code"} < reply.json().keys()
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("case", BODIES)
def test_a_bad_body_is_refused_by_name_and_nothing_is_stored(api, case):
    body, status, cause = BODIES[case]
    assert_problem(api.post(START, body), status, cause)
    assert not Execution.objects.exists()


@pytest.mark.parametrize(
    "text", ["[" * 256 + "]" * 256, "[" + '"xxxxxxx",' * (limits.INPUT_BYTES // 10 - 1) + "1]"], ids=["deep", "large"]
)
def test_input_at_a_limit_is_taken(api, text):
    reply = api.post(START, f'{{"input":{text}}}'.encode())
    assert (reply.status_code, reply.data["input"]) == (201, json.loads(text))


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("/executions", {"cursor": "garbled"}, 400, "cursor"),
        ("/executions", {"cursor": "é.é"}, 400, "cursor"),
        ("/executions", {"limit": 0}, 400, "limit"),
        ("/executions", {"limit": "many"}, 400, "limit"),
        ("/executions", {"status": "DONE"}, 400, "status"),
        ("/executions", {"q": "a\x00"}, 400, "NUL"),
        ("/executions/a%00", {}, 400, "NUL"),
        ("/executions/nope", {}, 404, "not an execution id"),
        ("/executions/nope", {"wait": "nan"}, 400, "wait"),
        ("/callbacks", {"execution": "nope"}, 400, "execution"),
        ("/nothing/here", {}, 404, "no route"),
        (START, {}, 405, "POST"),
    ],
)
def test_a_bad_address_is_refused_by_name(api, path, query, status, cause):
    assert_problem(api.get(path, **query), status, cause)


def test_a_cursor_is_good_for_its_own_list_and_for_a_day(api, engine):
    run, _ = engine.start("pay"), engine.start("pay")
    cursor = api.get("/executions", limit=1).data["next"]
    assert_problem(api.get(f"/executions/{run.id}/history", cursor=cursor), 400, "another list")
    engine.advance(25 * 3600)
    assert_problem(api.get("/executions", cursor=cursor), 400, "stale")


def test_a_chunked_body_is_not_taken_for_an_empty_one(api):
    reply = api.client.generic("POST", f"/api/v1{START}", headers={"Transfer-Encoding": "chunked"})
    assert_problem(reply, 411, "Content-Length")


def test_an_outage_of_the_database_is_a_503(api, monkeypatch):
    def away(who):
        raise OperationalError("connection refused")

    monkeypatch.setattr(lookup, "executions", away)
    assert_problem(api.get("/executions"), 503, "database")


WORDS = ["retry", "stop", "admin", "pay", "charge", "FAILED", "true", "24h", "9999-12-31T23:59:59-23:00", "0001-01-01"]
ODD = ["", " ", "\x00", "\ud800", "%", "'", "é" * 300, "1e999", "-1", "9" * 30, "a=b", "\n"]
texts = st.sampled_from(WORDS + ODD) | st.text(max_size=8)
scalars = texts | st.none() | st.booleans() | st.integers() | st.sampled_from([1, 5, 2**31, 2**63, 1e308, 0.5])


def values_for(schema, components):
    """Mostly of the declared type, so that a request gets past validation."""
    schema = components.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if options := schema.get("anyOf") or schema.get("allOf"):
        return st.one_of([values_for(option, components) for option in options])
    if "properties" in schema:
        members = {name: values_for(member, components) for name, member in schema["properties"].items()}
        return st.fixed_dictionaries({name: members.pop(name) for name in schema.get("required", [])}, optional=members)
    anything = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=3)
    by_type = {"string": texts, "boolean": st.booleans(), "array": st.lists(texts, max_size=2), "null": st.none()}
    return by_type.get(schema.get("type"), anything)


@pytest.mark.slow
def test_no_request_to_any_route_gives_a_500(shop, engine, client):
    api, document = Api(), client.get("/api/v1/openapi.json").json()
    runs = [engine.start(name) for name in ("pay", "ask", "approve", "sleep", "echo")]
    known = {
        "executions": [run.id for run in runs],
        "operations": [operation.id for operation in runs[0].operations],
        "callbacks": runs[1].callbacks + runs[2].callbacks,
        "functions": ["pay", "echo"],
        "jobs": [bulk.draft(ADMIN, action, Execution.objects.all()).id for action in ("retry", "pause")],
        "group-roles": [group_roles.create(ADMIN, "django", "staff", "viewer").id],
        "users": [users.create(ADMIN, "viewer", "a long enough phrase", "viewer").username],
    }
    for template, methods in document["paths"].items():
        for method, operation in methods.items():
            _try_route(api, method.upper(), template, operation, document["components"]["schemas"], known)


def _try_route(api, method, template, operation, components, known):
    queried = [each["name"] for each in operation["parameters"] if each["in"] == "query" and each["name"] != "wait"]
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")

    @settings(max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        def fill(match):
            real = known.get(match[1], [])
            part = data.draw(st.sampled_from(real) if real and data.draw(st.integers(0, 3)) < 3 else texts)
            return f"{match[1]}/{quote(str(part), safe='', errors='surrogatepass')}"

        path = re.sub(r"([\w-]+)/\{\w+\}", fill, template.removeprefix("/api/v1"))
        query = data.draw(st.dictionaries(st.sampled_from(queried), texts, max_size=2)) if queried else {}
        encoded = {name: text.encode(errors="surrogatepass") for name, text in query.items()}
        sent = data.draw(values_for(body, components)) if body else None
        reply = api.client.generic(method, f"/api/v1{path}", json.dumps(sent) if body else "", query_params=encoded)
        assert reply.status_code < 500, (method, path, query, sent)
        assert reply.status_code < 400 or reply["Content-Type"] == "application/problem+json"

    check()
