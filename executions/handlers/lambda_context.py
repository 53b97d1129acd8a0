"""The context object that Lambda passes to a handler."""

import base64
import json
import time
from types import SimpleNamespace
from typing import Any

from executions import conf
from executions.database import clock
from executions.models import Event, Execution


class LambdaContext:
    def __init__(self, execution: Execution, started: Event) -> None:
        details = started.details or {}
        elapsed = (clock.estimate() - (execution.invoked_at or clock.estimate())).total_seconds()
        self._deadline = time.monotonic() + execution.timeout - elapsed
        self.started = started  # not Lambda's: it holds the recorded defaults of a typed input
        self.aws_request_id = execution.request_id
        self.function_name = execution.function
        self.function_version = execution.version
        self.invoked_function_arn = conf.function_arn(execution.function, details.get("qualifier", ""))
        self.memory_limit_in_mb = str(conf.sandbox_memory_mb())
        self.log_group_name = f"/aws/lambda/{execution.function}"
        self.log_stream_name = str(execution.id)
        self.tenant_id = details.get("tenant_id")
        self.identity = SimpleNamespace(cognito_identity_id=None, cognito_identity_pool_id=None)
        self.client_context = _client_context(details.get("client_context"))

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - time.monotonic()) * 1000))

    def log(self, message: object) -> None:
        print(message)


def _client_context(encoded: str | None) -> Any:
    if not encoded:
        return None
    sent = json.loads(base64.b64decode(encoded))
    client = sent.get("client")
    return SimpleNamespace(
        custom=sent.get("custom"),
        env=sent.get("env"),
        client=SimpleNamespace(**client) if isinstance(client, dict) else None,
    )
