"""What limits each worker is on the overview, in the admin API and in the metrics."""

from executions.auth import api_keys
from executions.engine.heartbeats import Heartbeat
from tests.support.browser import signed_in
from tests.support.runs import ADMIN


def test_each_limit_is_shown(engine, client):
    for limit in ("cpu", "memory", "ceiling", ""):
        Heartbeat("worker").beat(busy=1200, sandboxes=3, limited_by=limit)
    headers = {"Authorization": f"Bearer {api_keys.create(ADMIN, 'reader', 'viewer').token}"}

    page = signed_in().get("/").text
    for words in ("Limited by CPU", "Limited by memory", "At its ceiling", "Has room for more"):
        assert page.count(words) == 1
    assert "1,200 running · 3 sandboxes" in page

    workers = client.get("/api/v1/overview", headers=headers).json()["workers"]
    assert {worker["limited_by"] for worker in workers} == {"cpu", "memory", "ceiling", None}

    metrics = client.get("/metrics", headers=headers).text.splitlines()
    assert {'durable_workers_limited{by="memory"} 1.0', "durable_sandboxes 12.0"} < set(metrics)
