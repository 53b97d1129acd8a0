"""A handler's side of the ledger: writing an effect down, and waiting at a gate."""

import json
import os
import time
from pathlib import Path
from uuid import UUID

from executions import invoking

VARIABLE = "FAULTS_LEDGER"


def write(context, step, **more):
    """`context` is the one that the handler itself was given."""
    execution = UUID(context.lambda_context.log_stream_name)
    entry = {
        "execution": execution.hex,
        "invocation": (UUID(context.lambda_context.aws_request_id).int ^ execution.int) >> 32,
        "step": step,
        "nonce": os.urandom(6).hex(),
        "pid": os.getpid(),
        "shared": invoking.is_shared,
        "attributed_to": getattr(invoking.execution_id(), "hex", None),
        "at": time.time(),
        **more,
    }
    with open(os.environ[VARIABLE], "ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")
    return entry


def is_open(gate):
    return Path(f"{os.environ[VARIABLE]}.{gate}").exists()


def wait_at(gate):
    """Go on when the test opens this gate."""
    while not is_open(gate):
        time.sleep(0.02)
