"""No signal is lost or taken twice, and no chain forks or breaks, while every process is killed in turn."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tests.faults.site import Site, this_set_up
from tests.support.waiting import eventually

BOXES = 3


def test_signals_survive_the_loss_of_every_process(tmp_path):
    with Site(tmp_path, this_set_up(), "tests.faults.signal_workflows") as site, ThreadPoolExecutor(BOXES) as pool:
        callers = [site.begin("caller", {"box": box}) for box in range(BOXES)]
        eventually(lambda: len(site.query("SELECT DISTINCT value FROM executions_searchfield")) == BOXES)
        calm = threading.Event()

        def send(box, name, number):
            body = {"signal": name, "data": number, "id": f"{name}-{number}", "where": f"box={box}"}
            for _ in range(1 + number % 2):  # every other one is delivered twice
                status, reply = site.retry_on_outage("POST", "/functions/drain/signals", body)
                assert (status, len(reply.get("executions", ()))) == (200, 1), reply

        def feed(box):
            for number in count():
                if calm.wait(0.2):
                    send(box, "end", 1)
                    return number
                send(box, "item", number)
            return None

        def taken():
            return site.query("SELECT count(*) AS n FROM executions_signal WHERE taken_at IS NOT NULL")[0]["n"]

        feeds = [pool.submit(feed, box) for box in range(BOXES)]
        try:
            for name in [*site.workers, "web", "scheduler"]:
                goal = taken() + 20
                eventually(lambda goal=goal: taken() >= goal or any(fed.done() for fed in feeds), 120)
                site.kill(name)
                site.start(name)
        finally:
            calm.set()

        for caller, fed in zip(callers, feeds, strict=True):
            sent = fed.result()
            assert site.ended(caller)["result"] == list(range(sent))
        links = site.query("SELECT chain_id, chain_position, status FROM executions_execution WHERE function = 'drain'")
        assert {link["status"] for link in links} == {"SUCCEEDED"}
        assert len({(link["chain_id"], link["chain_position"]) for link in links}) == len(links) > BOXES
