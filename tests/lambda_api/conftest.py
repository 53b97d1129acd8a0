import json

import pytest

from tests.support.engine import NO_RETRY
from tests.support.lambda_api import lambda_client


class CardDeclined(Exception):
    pass


def decline():
    raise CardDeclined("The card ending 4242 was declined.")


@pytest.fixture
def aws(engine):
    """An admin's boto3 client, on an engine with a few functions."""
    engine.function(lambda event, context: context.step(lambda: event, name="copy"), name="echo")
    engine.function(lambda event, context: context.step(decline, name="charge", config=NO_RETRY), name="declined")
    engine.function(lambda event, context: context.create_callback("approval").result(), name="approval")
    engine.register(lambda event, context: event, name="plain", durable=False)
    return lambda_client()


@pytest.fixture
def start(aws, engine):
    """Starts an execution, does what is due, and returns its ARN as a keyword argument."""

    def start(function, event=None, **members):
        reply = aws.invoke(FunctionName=function, InvocationType="Event", Payload=json.dumps(event), **members)
        engine.settle()
        return {"DurableExecutionArn": reply["DurableExecutionArn"]}

    return start
