"""Handlers are written from the descriptions in AWS's conformance requirements, with the official SDK alone."""

from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision, RetryPresets
from aws_durable_execution_sdk_python.serdes import SerDes

seconds = Duration.from_seconds
NO_RETRY = StepConfig(retry_strategy=RetryPresets.none())


class TransientError(Exception):
    pass


class Codec(SerDes):
    def __init__(self, write=None, read=None):
        self._write, self._read = write, read

    def serialize(self, value, serdes_context):
        return self._write(value)

    def deserialize(self, data, serdes_context):
        return self._read(data)


def retry_once(error, attempt):
    return RetryDecision(should_retry=attempt < 2, delay=seconds(1))


def give(value):
    return lambda *_: value


def fail(*_):
    raise TransientError("It did not work.")


def flaky(value, failures=1):
    return lambda step: value if step.attempt > failures else fail()


def one_step(value):
    return lambda context: context.step(give(value))
