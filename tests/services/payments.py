"""A payment provider that can be down, and functions that call it."""

from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.models import Execution
from executions.services import bulk
from tests.support.engine import AT_MOST_ONCE
from tests.support.runs import ADMIN


class StepInterruptedError(Exception):
    pass


class Provider:
    def __init__(self, engine):
        self.engine, self.up, self.calls, self.backoff = engine, False, [], 0

        @engine.function
        def pay(event, context):
            config = AT_MOST_ONCE if event.get("interrupted") else StepConfig(retry_strategy=self.strategy)
            context.step(lambda: self.charge(event), name="charge", config=config)
            if event.get("approval"):
                context.wait_for_callback(lambda callback_id: None)

        engine.function(lambda event, context: context.wait(3600), name="sleep")
        engine.function(lambda event, context: context.invoke("pay", event), name="parent")

    def strategy(self, error, attempts):
        again = self.backoff and attempts < 2
        return RetryDecision.retry(Duration.from_seconds(self.backoff)) if again else RetryDecision.no_retry()

    def charge(self, event):
        self.calls.append(event["n"])
        if not self.up:
            raise StepInterruptedError if event.get("interrupted") else ConnectionError

    def failed(self, count, function="pay", **event):
        runs = [self.engine.start(function, {"n": number, **event}) for number in range(count)]
        self.calls.clear()
        return runs


def submit(action, who=ADMIN, **options):
    return bulk.submit(who, action, Execution.objects.all(), **options)


def progress(job):
    job.refresh_from_db()
    assert job.counts == {outcome: job.items.filter(outcome=outcome).count() for outcome in job.counts}
    return job.status, job.counts
