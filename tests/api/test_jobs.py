import pytest

from tests.support.api import Api
from tests.support.jobs import run_jobs


def test_count_confirm_try_a_few_and_go_on(api, engine, shop):
    runs = [engine.start("pay") for _ in range(4)]
    engine.start("echo")
    drafted = api.post("/jobs", {"action": "retry", "filters": {}})
    assert (drafted.status_code, drafted.data["total"], drafted.data["left_out"]) == (201, 4, 1)
    path, shop.declining = f"/jobs/{drafted.data['id']}", False
    assert api.all("/jobs") == []
    assert api.post(f"{path}/start", {"trial": 1, "reason": "provider is back"}).data["status"] == "RUNNING"
    run_jobs(engine, 2)
    assert [api.get(path).data[part] for part in ("status", "counts")] == ["TRIED", {"PENDING": 3, "SUCCEEDED": 1}]
    api.post(f"{path}/continue", {"rate": 100})
    run_jobs(engine, 2)
    assert [job["status"] for job in api.all("/jobs")] == ["COMPLETED"]
    items = api.all(f"{path}/items", limit=3, outcome="SUCCEEDED")
    assert [item["execution"] for item in items] == [str(run.id) for run in runs]
    assert api.post(f"{path}/cancel").status_code == 409


def test_select_by_id(api, engine):
    chosen, other = engine.start("sleep"), engine.start("sleep")
    job = api.post("/jobs", {"action": "stop", "executions": [str(chosen.id)]}).data
    assert "no option 'version'" in api.post(f"/jobs/{job['id']}/start", {"version": "2"}).data["detail"]
    api.post(f"/jobs/{job['id']}/start")
    run_jobs(engine, 1)
    assert (chosen.status, other.status) == ("STOPPED", "RUNNING")


@pytest.mark.parametrize(
    "selection",
    [{}, {"filters": {"staus": "FAILED"}}, {"filters": {"function": " "}}, {"filters": {}, "executions": []}],
)
def test_a_doubtful_selection_is_refused(api, selection):
    assert api.post("/jobs", {"action": "delete"} | selection).status_code == 400


def test_only_an_admin_deletes_in_bulk(api, engine):
    engine.start("pay")
    selection, operator = {"action": "delete", "filters": {"status": "FAILED"}}, Api("operator")
    assert operator.post("/jobs", selection).status_code == 403
    assert operator.post(f"/jobs/{api.post('/jobs', selection).data['id']}/start").status_code == 403
