"""The dialog that changes an execution's priority."""

import re

from django.http import HttpRequest, HttpResponse

from executions.auth.principal import Permission, Principal
from executions.errors import Invalid
from executions.services import priorities
from executions.views.base import page
from executions.views.execution import dialogs


@page(Permission.OPERATE)
def change(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def action() -> None:
        typed = request.POST.get("priority", "").strip().replace("\N{MINUS SIGN}", "-")
        if not re.fullmatch(r"[+-]?(\d{1,12}|\d{1,3}(,\d{3}){1,3})", typed):
            raise Invalid("Give the priority as a whole number, such as 10 or -1.")
        priorities.set_priority(who, execution_id, int(typed.replace(",", "")), dialogs.reason(request))

    said = "The priority is changed."
    return dialogs.confirm(request, who, execution_id, "priority", said, preview=priorities.preview, action=action)
