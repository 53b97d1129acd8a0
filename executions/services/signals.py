"""Sending signals, checked against the role and audited. `data` and `start` are JSON text."""

from uuid import UUID

from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.engine import functions
from executions.engine.signaling import signals
from executions.engine.signaling.signals import Delivery
from executions.errors import Invalid
from executions.formats import payloads
from executions.models import AuditEntry, Execution

__all__ = ["Delivery", "send", "send_to_function"]


def send(
    who: Principal,
    execution_id: UUID | str,
    signal: str,
    data: str | None = None,
    *,
    id: object = None,
    reason: str = "",
) -> Delivery:
    execution = lookup.execution(who, execution_id, Permission.OPERATE)
    return signals.send(execution.id, _message(who, signal, data, id, reason))


def send_to_function(
    who: Principal,
    function: str,
    signal: str,
    data: str | None = None,
    *,
    where: str | None = None,
    name: str | None = None,
    start: str | None = None,
    id: object = None,
    reason: str = "",
) -> list[Delivery]:
    """To the execution with this `name`, or to every live one with a search value, as in `customer.id=42`."""
    who.require(Permission.OPERATE, functions.split(function)[0])
    where, name = payloads.reason(where, "`where`"), payloads.reason(name, "The execution's name")
    if bool(where) == bool(name):
        raise Invalid("Say who is to get the signal, with either `name` or `where`.")
    if where and start is not None:
        raise Invalid("`start` needs a `name`, which keeps two senders from each starting an execution.")
    sent = _message(who, signal, data, id, reason)
    if name:
        return [signals.send_by_name(function, name, sent, start)]
    who.require_data()  # the reply would tell which executions have a search value
    return signals.send_by_search(function, where, sent)


def _message(who: Principal, signal: str, data: str | None, signal_id: object, reason: str) -> signals.Message:
    reason = payloads.reason(reason)

    def entries(action: str, execution: Execution) -> list[AuditEntry]:
        return [audit.entry(who, action, execution, reason=reason, signal=sent.name)]

    sent = signals.message(signal, data, id=signal_id, sender=who.name, audit=entries)
    return sent
