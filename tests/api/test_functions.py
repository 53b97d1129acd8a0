import pytest

from executions.scheduler import statistics
from tests.support.api import Api
from tests.support.jobs import run_jobs


def test_versions_and_what_still_runs_on_them(api, engine):
    engine.function(lambda event, context: context.wait(60), name="report", version=1)
    engine.start("report")
    for version in (2, 3):
        engine.function(lambda event, context: None, name="report", version=version, timeout=30)
    report = api.get("/functions/report").data
    uses = [(each["version"], each["live"], each["removable"]) for each in report["versions"]]
    assert (report["timeout"], uses) == (30, [("3", 0, False), ("2", 0, True), ("1", 1, False)])
    assert api.post("/functions/report:2/executions").data["version"] == "2"
    assert [each["name"] for each in api.all("/functions", limit=2)] == sorted({name for name, _ in engine.functions})


def test_an_override_applies_to_new_executions_until_it_is_taken_away(api):
    changed = api.patch("/functions/echo", {"timeout": 5, "retention_days": 2}).data
    assert (changed["timeout"], changed["versions"][0]["declared"]["timeout"]) == (5, 900)
    assert api.post("/functions/echo/executions").data["timeout"] == 5
    restored = api.patch("/functions/echo", {"timeout": None}).data
    assert restored["timeout"] == 900
    assert restored["overrides"] == {"timeout": None, "execution_timeout": None, "retention_days": 2}


@pytest.mark.parametrize("body", [{}, {"timeout": 0}, {"timeout": True}, {"retention_days": 91}, {"memory": 1}])
def test_a_bad_configuration_is_refused(api, body):
    assert api.patch("/functions/echo", body).status_code == 400


def test_pause_and_resume(api, engine):
    assert api.post("/functions/echo/pause").data["paused_at"]
    held = api.post("/functions/echo/executions").data
    assert (held["status"], held["deadline"]) == ("PAUSED", None)
    job = api.post("/functions/echo/resume", {"rate": 2.5}).data
    assert (job["total"], job["rate"]) == (1, 2.5)
    run_jobs(engine, 1)
    assert api.get(f"/executions/{held['id']}").data["status"] == "SUCCEEDED"


def test_a_failure_group_selects_its_executions_for_a_job(api, engine):
    for name in ("pay", "pay", "sleep", "echo"):
        engine.start(name)
    found = api.get("/overview").data
    assert found["counts"] == {"running": 0, "waiting": 1, "failed": 2, "overdue": 0, "will_time_out": 0}
    (group,) = found["failures"]
    assert (group["function"], group["step"], group["failed"]) == ("pay", "charge", 2)
    assert api.post("/jobs", {"action": "retry", "filters": group["filters"]}).data["total"] == 2


def test_statistics_keep_to_the_keys_functions(api, engine):
    for name in ("pay", "echo", "echo"):
        engine.start(name)
    statistics.tally()
    found = api.get("/statistics", period="1h").data
    assert [(each["function"], each["success_rate"]) for each in found["functions"]] == [("echo", 1), ("pay", 0)]
    assert sum(bucket["succeeded"] for bucket in found["buckets"]) == 2
    limited = Api("viewer", functions=["pay"])
    assert [each["function"] for each in limited.get("/statistics").data["functions"]] == ["pay"]
    assert limited.get("/statistics", function="echo").data["functions"] == []
    assert [each["name"] for each in limited.all("/functions")] == ["pay"]
    assert limited.get("/functions/echo").status_code == 404
