"""Cancel: first what would be undone, then the action on exactly that."""

from collections import defaultdict
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse

from executions.auth.principal import Permission, Principal
from executions.engine.undoing import cancelling
from executions.services import actions, cancel_preview
from executions.views.base import page
from executions.views.execution import dialogs


@page(Permission.OPERATE)
def cancel(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    return dialogs.confirm(
        request,
        who,
        execution_id,
        "cancel",
        "Cancelled.",
        preview=partial(cancel_preview.preview, who),
        action=partial(actions.cancel, who, execution_id, dialogs.reason(request)),
        present=lambda preview: _present(preview.shown["plan"]),
    )


def _present(plan: cancelling.Preview) -> dict[str, Any]:
    by_function = defaultdict(list)
    for child in plan.children:
        by_function[child.execution.function].append(child)
    children = [
        {"function": name, "count": len(parts), "undone": dialogs.alike([s for part in parts for s in part.undone])}
        for name, parts in by_function.items()
    ]
    return {
        "undone": dialogs.alike(plan.undone),
        "running": dialogs.alike(plan.running),
        "unknown": dialogs.alike([step for part in (plan, *plan.children) for step in part.unknown]),
        "children": children,
    }
