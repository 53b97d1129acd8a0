import pytest

from durable_admin import Client
from executions.models import AuditEntry
from executions.models.schedule import Tick
from tests.schedules.world import utc
from tests.support.api import Api


def test_a_schedule_from_making_to_deleting(world):
    api = Api("operator")
    body = b'{"function": "report", "cron": "0 9 * * *", "tz": "europe/paris", "input": {"fee": 1.10}, "name": "fees"}'
    made = api.post("/schedules", body)
    path = f"/schedules/{made.data['id']}"

    assert made.status_code == 201
    assert b'{"fee": 1.10}' in made.content
    assert (made.data["tz"], made.data["description"]) == ("Europe/Paris", "At 09:00 every day (Europe/Paris)")
    assert made.data["next"] == made.data["upcoming"][0] == "2040-01-02T08:00:00.000000Z"
    assert len(made.data["upcoming"]) == 5
    assert api.all("/schedules") == [made.data]
    assert api.post("/schedules", body).status_code == 409

    changed = api.patch(path, {"cron": "0 0 * * *", "input": None}).data
    assert (changed["tz"], changed["name"], changed["input"]) == ("Europe/Paris", "fees", None)
    assert api.post(f"{path}/pause").data["next"] is None
    assert api.post(f"{path}/resume").data["next"] == "2040-01-02T23:00:00.000000Z"

    ran, skipped = api.post(f"{path}/run"), api.post(f"{path}/run")
    assert (ran.status_code, ran.data["status"]) == (201, "RUNNING")
    assert (skipped.status_code, skipped.data["outcome"]) == (200, "SKIPPED")

    days = {"since": "2039-12-30", "until": "31 Dec 2039"}
    preview = api.post(f"{path}/backfill", days | {"dry_run": True}).data
    assert preview["ticks"] == ["2039-12-29T23:00:00.000000Z", "2039-12-30T23:00:00.000000Z"]
    assert api.get(path).data["queued"] == 0
    assert api.post(f"{path}/backfill", days).data["count"] == 2
    assert [tick["outcome"] for tick in api.all(f"{path}/ticks")] == ["QUEUED", "QUEUED", "SKIPPED", "STARTED"]
    assert api.post(f"{path}/clear-queue").data["queued"] == 0

    assert api.delete(path).status_code == 204
    assert (api.get(path).status_code, Tick.objects.count()) == (404, 0)
    entries = AuditEntry.objects.filter(action__endswith="_schedule").order_by("id")
    actions = " ".join(entry.action.removesuffix("_schedule") for entry in entries)
    assert actions == "create edit pause resume run run backfill clear_queue_of delete"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"cron": "61 * * * *"}, 400, "'61 * * * *'"),
        ({"cron": "cron(0 0 1 1 ? 2020)"}, 400, "no time left"),
        ({"tz": "Mars/Olympus"}, 400, "'Mars/Olympus'"),
        ({"function": "absent"}, 404, "'absent'"),
        ({"function": "report:live"}, 400, "newest version"),
        ({"input": "x" * 2**20}, 413, "limit"),
    ],
)
def test_a_mistake_makes_nothing(world, body, status, message):
    reply = Api().post("/schedules", {"function": "report", "cron": "@daily"} | body)
    assert reply.status_code == status
    assert message in reply.data["detail"]
    assert world.schedules == []


def test_the_python_client(world, site):
    client = Client(site, Api().credentials.token)
    schedule = client.create_schedule("report", "@daily", overlap="allow")
    assert client.update_schedule(schedule, cron="@hourly")["cron"] == "@hourly"
    assert (client.pause_schedule(schedule)["paused"], client.resume_schedule(schedule)["paused"]) == (True, False)
    assert client.run_schedule(schedule)["outcome"] == "STARTED"
    assert client.backfill(schedule, utc("2040-01-01 01:00"), utc("2040-01-01 03:00"))["count"] == 3
    client.delete_schedule(schedule)
    assert list(client.schedules()) == []


def test_roles_cover_the_input_and_the_function(world):
    path = f"/schedules/{world.make(input='[42]').id}"
    blind, elsewhere = Api(name="blind", sees_data=False), Api(name="elsewhere", functions=["slow"])

    record = blind.patch(path, {"cron": "@daily"}).data
    assert (record["input"], record["redacted"], world.schedules[0].input) == (None, True, "[42]")
    assert elsewhere.all("/schedules") == []
    assert {elsewhere.post(f"{path}/{action}").status_code for action in ("run", "pause")} == {404}
    assert elsewhere.post("/schedules", {"function": "report", "cron": "@daily"}).status_code == 403
