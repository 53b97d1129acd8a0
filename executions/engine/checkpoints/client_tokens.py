"""Lambda's ClientToken: a repeated request is answered as the first was, and changes nothing."""

import hashlib
import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from executions.database import clock, sql
from executions.engine import store
from executions.errors import Invalid
from executions.models import Execution, encryption
from executions.models.request_receipt import RequestReceipt

WINDOW = timedelta(minutes=15)


def digest(request: dict[str, Any]) -> str:
    return encryption.keyed(hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest())


def find(execution: Execution, slot: str) -> RequestReceipt | None:
    """The caller holds the execution's lock, here and in `keep`."""
    condition = "t.execution_id = %s AND t.slot = %s AND t.at > %s"
    for receipt in sql.select(RequestReceipt, condition, [execution.id, slot, clock.now() - WINDOW]):
        receipt.digest = encryption.keyed(receipt.digest)  # it may be from before encryption was turned on
        return receipt
    return None


def keep(execution: Execution, slot: str, request_digest: str, answer: str = "") -> None:
    sql.run(
        f"""INSERT INTO {RequestReceipt._meta.db_table} (execution_id, slot, digest, answer, at)
            VALUES (%s, %s, %s, %s, %s) ON CONFLICT (execution_id, slot)
            DO UPDATE SET digest = excluded.digest, answer = excluded.answer, at = excluded.at""",
        [execution.id, slot, request_digest, answer, clock.now()],
    )


def once(execution: Execution, slot: str, request: dict[str, Any], action: Callable[[], object]) -> None:
    with sql.atomic():
        store.execution(execution.id, lock=True)
        if (earlier := find(execution, slot)) is None:
            action()
            keep(execution, slot, digest(request))
        elif earlier.digest != digest(request):
            raise Invalid("This ClientToken was used with other parameters in the last 15 minutes.")
