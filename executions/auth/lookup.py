"""Finding what a principal asks for. What is past retention or outside their functions does not exist for them."""

from uuid import UUID

from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.engine import callbacks, functions, store
from executions.errors import NotFound
from executions.formats import payloads
from executions.models import Callback, Execution
from executions.models.execution import ExecutionQuerySet


def executions(who: Principal) -> ExecutionQuerySet:
    who.require(Permission.VIEW)
    return who.scope(Execution.objects.retained(clock.now()))


def execution(who: Principal, execution_id: UUID | str, permission: Permission = Permission.VIEW) -> Execution:
    who.require(permission)
    try:
        found = store.execution(UUID(str(execution_id).strip()))
    except ValueError:
        raise NotFound(f"{str(execution_id)[:80]!r} is not an execution id.") from None
    if not who.covers(found.function):
        raise store.no_such_execution(found.id)
    return found


def named(who: Principal, function: str, name: str) -> Execution:
    """A name is unique within its function, so any version in the reference is passed over."""
    function, name = functions.split(function)[0], payloads.reason(name, "The execution's name")
    if found := executions(who).filter(function=function, name=name).first():
        return found
    raise NotFound(f"The function {function!r} has no execution named {name[:80]!r}.")


def callback(who: Principal, callback_id: str, permission: Permission = Permission.SEE_CALLBACKS) -> Callback:
    who.require(permission)
    found = callbacks.find(callback_id.strip())
    if not who.sees_callback(found):
        raise callbacks.no_such_callback()
    if found.status != "WAITING":
        store.execution(found.execution_id)  # raises if it is past retention
    return found
