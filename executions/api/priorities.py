"""Changing an execution's priority."""

from typing import Any

from ninja import Field, Router

from executions.api import base, schemas
from executions.presenters import records
from executions.services import priorities

router = Router(tags=["Control"])


class Priority(base.Reasoned):
    priority: int = Field(strict=True, description="Higher goes first.")


@router.post("/executions/{id}/priority", auth=base.OPERATE, response=schemas.Execution)
def set_priority(request: base.Request, id: str, body: Priority) -> Any:
    """The live executions that it has invoked follow."""
    return records.execution(priorities.set_priority(request.auth, id, body.priority, body.why), request.auth)
