"""Markers are planted in every text of a request, and then looked for by everyone who must not find them."""

import pytest
from botocore.exceptions import ClientError
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group

from executions.auth.principal import Principal
from executions.services import actions
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.lambda_api import lambda_client, new_key
from tests.views.scenes import text_of

MARKER = "salary-of-the-director"
PAYROLL = Principal("payroll-clerk", "approver", groups=frozenset({"payroll"}))
SCHEMA = {"required": [MARKER], "properties": {MARKER: {"title": MARKER, "enum": [MARKER]}}}


@pytest.fixture
def ids(scenes):
    """Of a waiting and a decided request for the group payroll."""
    request = {"details": {"note": MARKER}, "schema": SCHEMA, "group": "payroll"}
    ids = [scenes.approval(MARKER, {"who": MARKER}, **request).callbacks[0] for _ in range(2)]
    actions.fail_callback(PAYROLL, ids[1], comment=MARKER)
    return ids


def everything(ids, role, groups=(), **grant):
    """The text of every reply that could tell of these requests."""
    name = f"{role}-{len(groups)}"
    user, api = signed_in(role, name, **grant), Api(role, name, groups=groups, **grant)
    get_user_model().objects.get(username=name).groups.set(Group.objects.get_or_create(name=g)[0] for g in groups)
    shown = {"shown": " ".join(ids)}
    replies = [user.get(f"/approvals/{tab}", shown) for tab in ("", "callbacks/", "decided/")]
    replies += [api.get("/callbacks", decided=decided) for decided in (False, True)]
    for id in ids:
        replies += [user.get(f"/approvals/{id}/{part}") for part in ("", "input/", "details/")]
        replies += [user.post(f"/approvals/{id}/", {"approve": "yes"}), user.post("/approvals/", {"approve": id})]
        replies += [api.get(f"/callbacks/{id}"), api.post(f"/callbacks/{id}/heartbeat")]
        replies.append(api.post(f"/callbacks/{id}/succeed", {"result": {}}))
    return " ".join(map(text_of, replies)) + " ".join(reply.content.decode() for reply in replies)


def test_an_approver_learns_nothing_of_another_groups_requests(ids):
    seen = everything(ids, "approver", ["finance"])
    assert [word for word in (MARKER, "payroll", "refund-") if word in seen] == []
    assert "Requests 0 Callbacks 0" in seen
    with pytest.raises(ClientError, match="ResourceNotFound"):
        lambda_client(new_key("approver")).send_durable_execution_callback_heartbeat(CallbackId=ids[0])


@pytest.mark.parametrize(("role", "groups"), [("viewer", ["payroll"]), ("operator", []), ("admin", [])])
def test_without_data_a_title_and_schema_are_only_for_those_who_may_answer(ids, role, groups):
    seen = everything(ids, role, groups, sees_data=False)
    assert MARKER not in seen
    assert "Requests 1 Callbacks 0" in seen


def test_a_member_who_is_denied_data_can_still_read_the_question(ids):
    assert MARKER in everything(ids, "approver", ["payroll"], sees_data=False)


def test_requests_and_callbacks_are_listed_apart(scenes):
    approval, callback = scenes.approval().callbacks[0], scenes.callback().callbacks[0]
    api, user = Api("approver"), signed_in("approver")
    assert [row["id"] for kind in ("approval", "callback") for row in api.all("/callbacks", kind=kind)] == [
        approval,
        callback,
    ]
    api.post(f"/callbacks/{callback}/succeed")
    assert "signature" not in text_of(user.get("/approvals/decided/"))
    assert "signature" in text_of(user.get("/approvals/decided/?kind=callback"))
