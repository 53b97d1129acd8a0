from durable_admin import Cron
from executions.models import AuditEntry
from executions.services import schedules
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.runs import ADMIN


def test_an_erase_deletes_the_schedules_that_would_bring_the_data_back(world):
    theirs, other = (world.make(input=f'{{"customer": "{name}"}}') for name in ("c-42", "c-43"))
    schedules.pause(ADMIN, theirs.id, "c-42 is on holiday")
    world.worker(report=Cron("@yearly", input={"customer": "c-42"}))
    declared, api, request = world.schedules[-1], Api(), {"search": "customer=c-42"}

    page = signed_in().post("/retention/erase/", request).text
    assert f"/schedules/{theirs.id}/" in page
    assert f"/schedules/{declared.id}/" in page
    preview = api.post("/erase", request | {"dry_run": True}).data
    late = world.make(input='{"customer": "c-42"}')
    assert api.post("/erase", request | {"preview": preview["preview"]}).status_code == 409

    receipt = api.post("/erase", request).data
    assert [row["id"] for row in receipt["erased_schedules"]] == [str(theirs.id), str(late.id)]
    assert [row["id"] for row in receipt["kept_schedules"]] == [str(declared.id)]
    assert world.schedules == [other, declared]
    assert AuditEntry.objects.get(action="pause_schedule").reason == "[erased] is on holiday"
