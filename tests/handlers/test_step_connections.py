"""The ORM connections of threads that a step starts."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connections

from executions.models import Execution


def query():
    Execution.objects.count()
    return connections["default"]


def test_they_are_closed_when_the_step_ends(engine):
    wrappers = []

    def work():
        with ThreadPoolExecutor(1) as own:
            wrappers.extend([own.submit(query).result(), lasting.submit(query).result()])
        return [wrapper.connection is not None for wrapper in wrappers[-2:]]

    @engine.function
    def flow(event, context):
        return [[context.step(work), [wrapper.connection for wrapper in wrappers[-2:]]] for _ in range(2)]

    with ThreadPoolExecutor(1) as lasting:
        assert engine.start("flow").result == [[[True, True], [None, None]]] * 2


def test_a_thread_that_is_still_at_work_keeps_its_connection(engine):
    connected, carry_on = threading.Event(), threading.Event()

    def background():
        wrapper = query()
        connected.set()
        carry_on.wait(60)
        kept = wrapper.connection is not None
        wrapper.close()
        return kept

    futures = []
    with ThreadPoolExecutor(1) as pool:
        engine.function(
            lambda event, context: context.step(lambda: futures.append(pool.submit(background)) or connected.wait(60)),
            name="flow",
        )
        engine.start("flow")
        carry_on.set()
    assert futures[0].result()
