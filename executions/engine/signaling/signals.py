"""Sending a signal: finding who is to get it, and adding it to their mailboxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Max, Model, Sum

from executions import limits
from executions.database import clock, sql
from executions.database.rows import build
from executions.engine import functions, store
from executions.engine.signaling import chains, mailbox
from executions.engine.starting import search_fields, start
from executions.engine.state import Change, State
from executions.engine.undoing import cancelling
from executions.errors import Conflict, Invalid, NameTaken, NotFound, TooLarge
from executions.formats import payloads, signal_names
from executions.models import Execution, FunctionVersion, SearchField
from executions.models.execution import ExecutionQuerySet
from executions.models.fields import if_encrypted
from executions.models.signal import IN_MAILBOX, Signal

_WAITS = f"t.type = 'CALLBACK' AND {store.OPEN}"

# Gives the audit entries for an action, "signal" or "start", on one execution.
Audit = Callable[[str, Execution], Sequence[Model]]


class NotListening(Conflict):
    """The execution has ended, or is being undone."""


@dataclass(frozen=True)
class Message:
    name: str
    data: str | None  # JSON text
    size: int
    id: str | None
    sender: str
    audit: Audit


@dataclass(frozen=True)
class Delivery:
    execution: Execution
    repeated: bool = False  # it already had a signal with this id, so nothing was added
    started: bool = False


def message(
    name: str,
    data: str | None = None,
    *,
    id: object = None,
    sender: str = "",
    audit: Audit = lambda action, execution: (),
) -> Message:
    try:
        name, signal_id = signal_names.checked(name), None if id is None else signal_names.checked_id(id)
    except ValueError as error:
        raise Invalid(str(error)) from None
    payloads.check_size(data, limits.SIGNAL_BYTES, "The signal's data")
    data = (data or "").removeprefix("\ufeff").strip() or None
    if data:
        payloads.parse(data, "The signal's data")
    return Message(name, data, len(data.encode()) if data else 0, signal_id, sender, audit)


def send(execution_id: UUID, sent: Message) -> Delivery:
    """To this execution or, if it has continued as new, to the latest of its chain."""
    with sql.atomic():
        execution = store.execution(execution_id, lock=True)
        execution = chains.latest(execution, lock=True) if execution.continued_as else execution
        if sent.id and Signal.objects.filter(signal_id=sent.id, chain_id=chains.id_of(execution)).exists():
            return Delivery(execution, repeated=True)
        change = Change(State(execution, store.operations(execution, _WAITS)), clock.now())
        cancels = _add(change, sent)
        store.write_locked(change)
        if cancels:
            return Delivery(cancelling.cancel(execution.id, f"It was sent the signal {sent.name!r}."))
        return Delivery(change.execution)


def _add(change: Change, sent: Message) -> bool:
    """Returns whether the signal is one that cancels the execution."""
    execution = change.execution
    if obstacle := why_not_listening(execution):
        raise NotListening(f"The signal {sent.name!r} was not delivered. {obstacle}")
    version = version_of(execution)
    if version and not version.takes_signals:
        raise Invalid(f"{execution.function!r} can't take signals: only a @durable_function can wait for one.")
    last = Signal.objects.filter(execution_id=execution.id).aggregate(last=Max("number"))["last"] or 0
    values = {
        "execution_id": execution.id,
        "number": last + 1,
        "name": sent.name,
        "data": sent.data,
        "size": sent.size,
        "sent_at": change.now,
        "sent_by": sent.sender,
        "signal_id": sent.id,
        "encrypted_signal_id": if_encrypted(sent.id),
        "chain_id": chains.id_of(execution),
    }
    signal = change.signals[last + 1] = build(Signal, values)
    change.rows += sent.audit("signal", execution)
    if version and sent.name in version.cancel_on:
        signal.taken_at = change.now
        return True
    if not mailbox.hand_over(change, signal):
        _check_room(execution, sent)
    return False


def version_of(execution: Execution) -> FunctionVersion | None:
    rows = FunctionVersion.objects.filter(function=execution.function, version=execution.version)
    return rows.only("takes_signals", "cancel_on").first()


def why_not_listening(execution: Execution) -> str:
    if execution.ended:
        return f"Execution {execution} has ended as {execution.status}."
    if execution.undoing:
        return f"Execution {execution} is being undone, and takes no more signals."
    if execution.deadline <= clock.now() and not execution.deadline_paused:
        return f"Execution {execution} has passed its deadline."
    return ""


def _check_room(execution: Execution, sent: Message) -> None:
    held = Signal.objects.filter(IN_MAILBOX, execution_id=execution.id).aggregate(count=Count("*"), size=Sum("size"))
    if held["count"] >= limits.MAILBOX_SIGNALS or (held["size"] or 0) + sent.size > limits.MAILBOX_BYTES:
        raise Conflict(
            f"The signal {sent.name!r} was not delivered, because the mailbox of {execution} is full. It can hold "
            f"{limits.MAILBOX_SIGNALS:,} signals with {limits.MAILBOX_BYTES // limits.MB} MB of data in all. Send it "
            "again when the execution has taken some."
        )


def send_by_name(function: str, name: str, sent: Message, input: str | None = None) -> Delivery:
    """Given an `input`, it starts the execution if there is none, in the same transaction."""
    named = _executions(function).filter(name=name)
    with sql.atomic():
        found, created = named.first(), False
        if found is None and input is not None:
            found, created = _start(function, name, input, sent)
        if found is None:
            raise NotFound(f"The signal {sent.name!r} was not delivered: {function!r} has no execution {name[:80]!r}.")
        try:
            delivery = send(found.id, sent)
        except NotListening as refusal:
            if input is None:
                raise NotFound(str(refusal)) from None
            raise Conflict(f"{refusal} Its name can't be used again until it is deleted or purged.") from None
    return Delivery(delivery.execution, delivery.repeated, started=created)


def _start(function: str, name: str, input: str, sent: Message) -> tuple[Execution | None, bool]:
    try:
        started = start.start(function, input, name=name, if_created=lambda new: sent.audit("start", new))
    except NameTaken:  # another sender has just started it
        return _executions(function).filter(name=name).first(), False
    if started.gone:
        raise Conflict(f"The signal {sent.name!r} was not delivered: the input's idempotency key has been used.")
    return started.execution, started.created


def send_by_search(function: str, where: str, sent: Message) -> list[Delivery]:
    """To all the live executions with this search value or, if one of them must refuse it, to none."""
    matching = _matching(function, where)
    with sql.atomic():
        # In order of id, which puts a parent's lock before its child's.
        live = list(matching.filter(ended_at=None).order_by("id")[: limits.SIGNAL_RECIPIENTS + 1])
        _check_reach(where, len(live), sent)
        copies = Signal.objects.filter(signal_id=sent.id, execution__in=matching) if sent.id else Signal.objects.none()
        earlier = list(copies.select_related("execution").defer("data").order_by("sent_at"))
        delivered = {copy.chain_id: Delivery(chains.latest(copy.execution), repeated=True) for copy in earlier}
        for execution in live:
            # A redelivered "cancelled" is not meant for a subscription that was taken out since.
            too_new = earlier and chains.id_of(execution) > Execution.first_id_at(earlier[0].sent_at)
            if not too_new and chains.id_of(execution) not in delivered:
                try:
                    delivered[chains.id_of(execution)] = send(execution.id, sent)
                except (NotListening, NotFound):  # it has ended meanwhile
                    continue
    if not delivered:
        raise NotFound(f"The signal {sent.name!r} was not delivered: no live execution of {function!r} has {where}.")
    return [delivered[chain_id] for chain_id in sorted(delivered)]


def _check_reach(where: str, recipients: int, sent: Message) -> None:
    if recipients > limits.SIGNAL_RECIPIENTS:
        raise Invalid(f"Over {limits.SIGNAL_RECIPIENTS:,} live executions have {where}, more than a signal can reach.")
    if recipients * sent.size > limits.MAILBOX_BYTES:
        raise TooLarge(
            f"{recipients:,} copies of this signal's data would take over {limits.MAILBOX_BYTES // limits.MB} MB. "
            "Store the data elsewhere, and send a reference to it."
        )


def _executions(function: str) -> ExecutionQuerySet:
    """Of any version: a qualifier says only which version `start` uses."""
    return Execution.objects.retained(clock.now()).filter(function=functions.resolve(function).function_id)


def _matching(function: str, where: str) -> ExecutionQuerySet:
    field, equals, value = (part.strip() for part in where.partition("="))
    if not (field and equals and value):
        raise Invalid(f"`where` is {where[:80]!r}. Give a search field and its value, as in customer.id=42.")
    declared = {name for version in functions.versions(functions.split(function)[0]) for name in version.search}
    field = next((name for name in declared if name.lower() == field.lower() and field not in declared), field)
    values: list[str] = []
    for text in (value, value.strip("\"'")):
        values = values or search_fields.spellings(field, search_fields.search_text(text))[0]
    rows = SearchField.objects.filter(field=field, value__in=values)
    matching = _executions(function).filter(id__in=rows.values("execution_id"))
    if field not in declared and not matching.exists():  # a child also has its parent's fields
        has = f"Its search fields are {', '.join(sorted(declared))}." if declared else "Declare it in `search`."
        raise NotFound(f"The function {function!r} has no search field {field[:80]!r}. {has}")
    return matching
