"""Every route of every interface, as every kind of caller."""

import json
import re
from dataclasses import dataclass

import pytest
from botocore.exceptions import ClientError
from django.contrib.auth.models import User
from django.test import Client
from django.urls import get_resolver, reverse

from durable_admin import request_approval
from executions.auth import api_keys, group_roles
from executions.models import AuditEntry, Execution, IdempotencyKey
from executions.services import actions, bulk, schedules
from tests.auth import route_roles as roles
from tests.support.api import Api
from tests.support.browser import make_user, signed_in
from tests.support.engine import NO_RETRY
from tests.support.lambda_api import lambda_client, new_key
from tests.support.runs import ADMIN

DATA, NAME = "confidential", "payroll"


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    url: str
    allowed: set[str]
    is_page: bool = False

    def send(self, client):
        return client.generic(self.method, self.url)

    def refused(self, reply):
        # A page sends a stranger to sign in, and the overview sends an approver to the approvals.
        elsewhere = (reverse("durable:login"), *[reverse("durable:approvals")] * (self.name == "overview"))
        return reply.status_code in (401, 403) or reply.get("Location", "").partition("?")[0] in elsewhere


def patterns(resolver=None, namespace=""):
    for pattern in (resolver or get_resolver()).url_patterns:
        if hasattr(pattern, "url_patterns"):
            yield from patterns(pattern, f"{namespace}{pattern.namespace}:" if pattern.namespace else namespace)
        else:
            yield f"{namespace}{pattern.name}".removeprefix("durable:"), pattern


def test_every_route_is_classified():
    classified = {*roles.PUBLIC, *roles.PAGES, *roles.OTHERS, *(f"api:{name}" for name in roles.ADMIN_API)}
    assert {name for name, _ in patterns()} - classified == set()


@pytest.fixture
def things(engine):
    """One of everything that a route can name, all of the function NAME, with DATA in each payload, error and log."""

    def fail(step):
        step.logger.info(DATA)
        raise ValueError(DATA)

    @engine.function(name=NAME, search=["who"], idempotency_key="key")
    def handler(event, context):
        context.step(lambda: DATA, name="read")
        if event["key"].endswith("ask"):
            request_approval(context, "Approve?", details=DATA)
        context.step(fail, name="fail", config=NO_RETRY)

    failed, asking, rejected = (engine.start(NAME, {"who": DATA, "key": DATA + end}) for end in ("", "ask", "-ask"))
    actions.fail_callback(ADMIN, rejected.callbacks[0], {"ErrorMessage": DATA})
    actions.stop(ADMIN, rejected.id, DATA)
    tick = json.dumps({"who": DATA, "key": DATA + "tick"})
    return {
        "executions": failed.id,
        "operations": failed.operation("read").id,
        "events": 1,
        "limits": "model",
        "destinations": "approvers",
        "signals": 1,
        "callbacks": asking.callbacks[0],
        "functions": NAME,
        "jobs": bulk.submit(ADMIN, "mark_handled", Execution.objects.all()).id,
        "keys": api_keys.create(ADMIN, "spare", "viewer").access_key_id,
        "users": make_user("viewer", "spare").username,
        "group-roles": group_roles.create(ADMIN, "django", "spare", "viewer").id,
        "idempotency": IdempotencyKey.objects.earliest("id").id,
        "schedules": schedules.create(ADMIN, NAME, {"cron": "@daily", "input": tick}).id,
        "purges": failed.id,
    }


@pytest.fixture
def routes(things, client):
    """In an order that leaves the things in place for as long as possible."""
    described = client.get(reverse("durable:api:openapi-json")).json()["paths"].values()
    methods = {operation["operationId"]: method.upper() for each in described for method, operation in each.items()}
    found = []
    for name, pattern in patterns():
        if name in roles.PUBLIC or name == "lambda":
            continue
        parameters = re.findall(r"([\w-]+)/<(?:\w+:)?(\w+)>", str(pattern.pattern))
        url = reverse(f"durable:{name}", kwargs={key: things[roles.KINDS.get(kind, kind)] for kind, key in parameters})
        if name in roles.PAGES:
            found.append(Route(name, "GET", url, roles.PAGES[name], is_page=True))
            found.append(Route(name, "POST", url, roles.POSTED.get(name, roles.PAGES[name]), is_page=True))
        elif name in roles.OTHERS:
            found.append(Route(name, "GET", url, roles.OTHERS[name]))
        else:
            operation = name.removeprefix("api:")
            found.append(Route(name, methods[operation], url, roles.ADMIN_API[operation]))
    return sorted(found, key=lambda route: (route.method != "GET", "delete" in route.name))


def answered(routes, user, key):
    return [
        (route.method, route.name) for route in routes if not route.refused(route.send(user if route.is_page else key))
    ]


def test_no_route_answers_a_stranger(routes):
    without_role, revoked, working = Client(), Api(), Api()
    without_role.force_login(User.objects.create_user("customer"))
    api_keys.revoke(ADMIN, revoked.credentials.access_key_id)
    entries = AuditEntry.objects.count()
    lambda_route = Route("lambda", "GET", reverse("durable:lambda", args=["2015-03-31/functions"]), set())
    for stranger in (Client(), without_role, revoked.client):
        assert answered([*routes, lambda_route], stranger, stranger) == []
    # A key is no sign-in, and a sign-in is no key.
    assert answered([*routes, lambda_route], working.client, signed_in()) == []
    assert AuditEntry.objects.count() == entries


@pytest.mark.parametrize("role", sorted(roles.EVERY_ROLE))
def test_each_route_answers_exactly_its_roles(routes, role):
    user, key = signed_in(role), Api(role).client
    entries = AuditEntry.objects.count()
    assert answered([route for route in routes if role not in route.allowed], user, key) == []
    assert AuditEntry.objects.count() == entries

    for route in (route for route in routes if role in route.allowed):
        reply = route.send(user if route.is_page else key)
        assert not route.refused(reply), route
        assert reply.status_code < 500, route

    try:
        listed = bool(lambda_client(new_key(role)).list_functions()["Functions"])
    except ClientError:
        listed = False
    assert listed == (role in roles.OTHERS["lambda"])


@pytest.mark.parametrize(
    ("limit", "hidden"), [({"sees_data": False}, [DATA]), ({"functions": ["other"]}, [DATA, NAME])], ids=str
)
def test_no_route_shows_a_limited_admin_what_is_hidden(routes, limit, hidden):
    def showing(user, key):
        # Asked for a function by name, a refusal may say that name.
        return [
            route.name
            for route in routes
            if route.method == "GET"
            for text in [route.send(user if route.is_page else key).getvalue().decode()]
            if any(word in text and word not in route.url for word in hidden)
        ]

    assert {"execution", "approvals", "api:list_logs"} < set(showing(signed_in(), Api().client))
    assert showing(signed_in(username="limited", **limit), Api(**limit).client) == []
