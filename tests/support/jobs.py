from executions.scheduler import bulk_jobs


def run_jobs(engine, seconds=30):
    """Lets the scheduler's bulk task and the engine take turns while this much time passes."""
    for _ in range(int(seconds * 2)):
        while bulk_jobs.work():
            pass
        engine.advance(0.5)
    bulk_jobs.work()
