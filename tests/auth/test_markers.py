"""A marker is planted in every kind of text. Each narrowed role then walks every page, route and export."""

import html
import itertools
import json
import re
from contextlib import suppress
from functools import cache

import pytest
from botocore.exceptions import ClientError
from django.test import Client
from django.urls import reverse

from durable_admin import Limit, idempotent, request_approval
from executions.engine.retrying.retry import Request
from executions.models import Callback, Execution, IdempotencyKey, Operation
from executions.models.job import Job
from executions.models.schedule import Schedule
from executions.scheduler import statistics
from executions.services import actions, bulk, schedules, signals
from tests.auth import route_roles as roles
from tests.auth.test_every_route import patterns
from tests.support.api import Api
from tests.support.browser import make_user
from tests.support.engine import NO_RETRY
from tests.support.jobs import run_jobs
from tests.support.lambda_api import lambda_client
from tests.support.runs import ADMIN

pytestmark = pytest.mark.slow

# Text of the function `shop`, which takes permission to see data.
DATA = {
    *("input", "searched", "idempotent", "stepresult", "message", "errortype", "logline", "result", "pausereason"),
    *("resumereason", "stopreason", "retryreason", "jobreason", "comment", "callbackresult"),
    *("signaltaken", "signalwaiting", "signalid", "signalreason", "progress", "continuedinput"),
    *("scheduleinput", "concurrencykey", "limitkey"),
}
# Text of the requests that only the group `finance` may answer.
APPROVAL = {"title", "details", "schema"}
# Text of the function that `shop` invokes.
CHILD = {"childfunction", "childstep", "childlog", "childsignal", "childprogress", "childschedule"}
NOT_FOR_APPROVERS = {
    *("comment", "logline", "stepresult", "result", "signaltaken", "signalwaiting", "signalid", "progress"),
    *("scheduleinput", "limitkey"),
}


def mark(kind):
    """Its fences are too long to turn up in a random token."""
    return f"zqxzq{kind}qzxqz"


def fail():
    raise type(mark("errortype"), (Exception,), {})(mark("message"))


@pytest.fixture
def planted(engine):
    @idempotent(key="key", scope="receipts")
    def receipt(event):
        return mark("stepresult")

    @engine.function(name=mark("childfunction"))
    def child(event, context):
        context.step(lambda step: step.logger.info(mark("childlog")), name=mark("childstep"))
        context.set_progress(mark("childprogress"))
        if event == "sleep":
            context.wait(3600, name=mark("childstep"))
        if event == "fail":
            context.step(lambda: 1 / 0, name=mark("childstep"), config=NO_RETRY)

    @engine.function(search=["customer"], idempotency_key="key", concurrency_key="tenant", max_per_key=20)
    def shop(event, context):
        context.step(lambda step: step.logger.info(mark("logline")) or receipt(event), name="receipt")
        context.set_progress({"stage": mark("progress")})
        match event["plan"]:
            case "listen":
                context.wait_for_signal("paid")
                context.wait_for_signal("shipped")
            case "continue":
                context.continue_as_new(event | {"plan": "sleep", "note": mark("continuedinput")})
            case "limited":  # the second step stays in the limit's queue
                for name in ("first", "second"):
                    context.step(lambda: None, name=name, limit=hourly.for_key(mark("limitkey")))
            case "fail":
                context.map([1], lambda inner, *_: inner.step(fail, name="charge", config=NO_RETRY)).throw_if_error()
            case "ask":
                schema = {"type": "object", "properties": {"limit": {"title": mark("schema"), "type": "number"}}}
                request_approval(context, mark("title"), details=mark("details"), schema=schema, group="finance")
            case "callback":
                context.create_callback(name="reply").result()
            case "sleep":
                context.wait(3600)
            case ["invoke", plan]:
                context.invoke(mark("childfunction"), plan)
        return mark("result")

    numbers, hourly = itertools.count(), Limit("mail", rate=1, per=3600)

    def start(plan):
        event = {"plan": plan, "customer": mark("searched"), "key": f"{mark('idempotent')}{next(numbers)}"}
        return engine.start("shop", event | {"note": mark("input"), "tenant": mark("concurrencykey")})

    start("ask"), start(["invoke", "sleep"]), start(["invoke", "fail"])
    start("continue"), start("limited")
    listening = start("listen")
    signals.send(ADMIN, listening.id, "paid", f'"{mark("signaltaken")}"', id=mark("signalid"))
    signals.send(ADMIN, listening.id, "refunded", f'"{mark("signalwaiting")}"', reason=mark("signalreason"))
    sleeping_child = Execution.objects.get(function=mark("childfunction"), ended_at=None)
    signals.send(ADMIN, sleeping_child.id, mark("childsignal"))
    nightly = json.dumps({"plan": "none", "key": "nightly", "tenant": "all", "note": mark("scheduleinput")})
    schedules.run_now(ADMIN, schedules.create(ADMIN, "shop", {"cron": "0 2 * * *", "input": nightly}).id)
    schedules.create(ADMIN, mark("childfunction"), {"cron": "0 3 * * *", "name": mark("childschedule")})
    finance = type(ADMIN)("treasurer", "admin", groups=frozenset({"finance"}))
    actions.fail_callback(finance, start("ask").callbacks[0], None, mark("comment"))
    actions.succeed_callback(ADMIN, start("callback").callbacks[0], f'"{mark("callbackresult")}"')
    paused, stopped, failed = start("sleep"), start("sleep"), start("fail")
    for reason in ("pausereason", "resumereason", "pausereason"):
        (actions.pause if reason == "pausereason" else actions.resume)(ADMIN, paused.id, mark(reason))
    actions.stop(ADMIN, stopped.id, mark("stopreason"))
    actions.retry(ADMIN, failed.id, mark("retryreason"), Request())
    engine.settle()
    bulk.submit(ADMIN, "retry", Execution.objects.filter(id=failed.id), mark("jobreason"))
    run_jobs(engine, 2)
    statistics.tally()


def addresses():
    """Every route that has a GET, with every thing that it can name."""
    operations = [{"executions": row.execution_id, "operations": row.id} for row in Operation.objects.all()]
    things = [
        *operations,
        *(
            {"executions": row.id, "events": number}
            for row in Execution.objects.all()
            for number in (1, row.last_event)
        ),
        *({"callbacks": found} for found in Callback.objects.values_list("id", flat=True)),
        *({"jobs": found} for found in Job.objects.values_list("id", flat=True)),
        *({"idempotency": found} for found in IdempotencyKey.objects.values_list("id", flat=True)[:2]),
        *({"schedules": found} for found in Schedule.objects.values_list("id", flat=True)),
        {"functions": "shop"},
        {"limits": "mail"},
    ]
    found = {f"/executions/{each['executions']}/?op={each['operations']}" for each in operations}
    for name, pattern in patterns():
        if name in roles.PUBLIC or name == "lambda" or (name.startswith("api:") and name[4:] not in api_reads()):
            continue
        parameters = re.findall(r"([\w-]+)/<(?:\w+:)?(\w+)>", str(pattern.pattern))
        for thing in things:
            with suppress(KeyError):
                arguments = {key: thing[roles.KINDS.get(kind, kind)] for kind, key in parameters}
                found.add(reverse(f"durable:{name}", kwargs=arguments))
    lists = ("/executions/", "/executions/export/", "/api/v1/executions")
    return found | {f"{path}?function=shop&format=csv" for path in lists} | {"/api/v1/callbacks?decided=true"}


@cache
def api_reads():
    paths = Client().get(reverse("durable:api:openapi-json")).json()["paths"].values()
    return {methods["get"]["operationId"] for methods in paths if "get" in methods}


def seen_by(role, groups=(), **grant):
    """Where each marker shows to a user and an API key with this grant."""
    browser, api = Client(), Api(role, groups=groups, **grant)
    user = make_user(role, **grant)
    for group in groups:
        user.groups.create(name=group)
    browser.force_login(user)
    texts = {}
    for address in addresses():
        reply = (api.client if address.startswith(("/api/", "/metrics")) else browser).get(address)
        assert reply.status_code < 500, address
        texts[address] = html.unescape(reply.getvalue().decode()) + str(reply.headers)
    aws = lambda_client(api.credentials)
    for execution in Execution.objects.filter(function="shop"):
        if role != "approver":
            texts[f"retry plan of {execution}"] = str(
                api.post(f"/executions/{execution.id}/retry", {"dry_run": True}).data
            )
        for call in (aws.get_durable_execution, aws.get_durable_execution_history):
            for options in ({}, {"IncludeExecutionData": True}, {"IncludeExecutionData": False}):
                with suppress(ClientError):
                    texts[f"{call.__name__} {options} {execution}"] = str(
                        call(DurableExecutionArn=execution.arn, **options)
                    )
    found = {}
    for address, text in texts.items():
        for kind in re.findall(r"zqxzq(\w+?)qzxqz", text):
            found.setdefault(kind, address)
    return found


def test_an_admin_sees_every_marker(planted):
    assert seen_by("admin").keys() == DATA | APPROVAL | CHILD


@pytest.mark.parametrize(
    ("role", "grant", "hidden"),
    [
        ("admin", {"sees_data": False}, DATA | APPROVAL | {"childlog", "childprogress"}),
        ("admin", {"functions": ["shop"]}, CHILD),
        ("admin", {"functions": ["other"]}, DATA | APPROVAL | CHILD),
        ("approver", {"groups": ["legal"]}, APPROVAL | CHILD | NOT_FOR_APPROVERS),
    ],
    ids=["denied data", "limited to the caller", "limited to another function", "approver of another group"],
)
def test_a_narrowed_role_sees_none_that_is_not_theirs(planted, role, grant, hidden):
    assert {kind: address for kind, address in seen_by(role, **grant).items() if kind in hidden} == {}
