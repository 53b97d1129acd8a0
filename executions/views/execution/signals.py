"""An execution's signals: their tab, and the dialog that sends one."""

import hashlib
import secrets

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.engine.signaling import signals as sending
from executions.errors import NotFound
from executions.models import Execution
from executions.models.payload_fields import IfShort
from executions.queries import signals as queries
from executions.services import signals
from executions.services.previews import Preview
from executions.views.base import page
from executions.views.execution import dialogs, download, payload, tabs

_INLINE_CHARS = 2000


@page()
def listing(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    beginning = IfShort("data", _INLINE_CHARS)
    listed = tabs.paged(request, execution.signals.defer("data").annotate(beginning=beginning), "number")
    takers = execution.operations.filter(id__in={row.taken_by for row in listed.items}).defer("result", "error")
    waits = {operation.id: operation for operation in takers}
    for row in listed.items:
        row.state, row.wait = row.state_in(execution), waits.get(row.taken_by)
        if who.sees_data and row.beginning is not None:
            url = reverse("durable:signal_data", args=[execution.id, row.number])
            row.tree = payload.of_beginning(row.beginning, url, _INLINE_CHARS)
    return tabs.show(request, who, execution, "signals", listed=listed)


@page()
def data(request: HttpRequest, who: Principal, execution_id: str, number: int) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    who.require_data()
    text = execution.signals.filter(number=number).values_list("data", flat=True).first()
    if text is None:
        raise NotFound(f"This execution has no signal {number} with data.")
    return download.serve(request, text, f"{execution.name}-signal-{number}.json")


@page(Permission.OPERATE)
def send(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    typed = request.POST
    form_id = typed.get("form_id") or secrets.token_hex(16)

    def action() -> None:
        name, text = typed.get("signal", ""), typed.get("data")
        # A double click is one signal. A form that was edited after going back is another.
        digest = hashlib.sha256(ascii((form_id, name, text)).encode()).hexdigest()[:16]
        signals.send(who, execution_id, name, text, id=f"form-{digest}", reason=dialogs.reason(request))

    return dialogs.confirm(
        request,
        who,
        execution_id,
        "signal",
        "The signal is sent.",
        preview=_preview,
        action=action,
        present=lambda preview: {"form_id": form_id},
    )


def _preview(execution: Execution) -> Preview:
    """A signal is kept until it is taken, so what the execution waits for just now changes nothing about sending it."""
    if obstacle := sending.why_not_listening(execution):
        return Preview(obstacle=obstacle)
    version = sending.version_of(execution)
    cancel_on = version.cancel_on if version else []
    awaited, earlier = queries.names_awaited(execution)
    shown = {"awaited": awaited, "cancel_on": cancel_on, "known": list(dict.fromkeys([*awaited, *earlier, *cancel_on]))}
    return Preview([("cancels", name) for name in cancel_on], shown)


_AT = "executions/<str:execution_id>/"
urlpatterns = [
    path(_AT + "signals/", listing, name="execution_signals"),
    path(_AT + "signals/<int:number>/data/", data, name="signal_data"),
    path(_AT + "signal/", send, name="execution_signal"),
]
