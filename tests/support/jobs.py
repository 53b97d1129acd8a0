from executions.access import bulk


def run_jobs(engine, seconds=30):
    """Lets the scheduler's bulk duty and the engine take turns while this much time passes."""
    for _ in range(int(seconds * 2)):
        while bulk.work():
            pass
        engine.advance(0.5)
    bulk.work()
