"""A flood of starts sends few hints, and yet each function's last start is followed by one."""

import threading
from types import SimpleNamespace

from executions.broker import sender


def test_after_a_burst_each_function_gets_one_hint_for_each_pause(monkeypatch):
    hints, sent, pauses, go_on = sender._Sender(), [], [], threading.Semaphore(0)
    paused = threading.Semaphore(0)
    now = [1000.0]

    def sleep(seconds):
        pauses.append(seconds)
        paused.release()
        go_on.acquire()

    def send_and_pause(*functions):
        with hints._changed:
            for function in functions:
                hints.send(function, "1")
        if pauses:
            go_on.release()
        assert paused.acquire(timeout=60)

    monkeypatch.setattr(sender, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    monkeypatch.setattr(hints, "_publish", lambda function, version, count: sent.append((function, count)))
    send_and_pause(*["flood"] * 100)
    send_and_pause(*["flood"] * 100, "other")
    now[0] += 60
    send_and_pause(*["flood"] * 100)
    assert sent == [("flood", sender.QUEUE_LIMIT), ("flood", 1), ("other", 1), ("flood", sender.QUEUE_LIMIT)]
