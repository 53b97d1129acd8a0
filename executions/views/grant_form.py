"""The part of a form that gives a role to a user, a group or an API key: grant_fields.html."""

from typing import Any

from django.contrib.auth import get_user_model
from django.http import HttpRequest, QueryDict
from django.urls import reverse

from executions.auth import choices, sign_ins, user_access
from executions.models import Role
from executions.views import typed

ROLES = {
    Role.VIEWER.value: "Sees executions and changes nothing.",
    Role.APPROVER.value: "Sees only the requests and callbacks that they may answer.",
    Role.OPERATOR.value: "Also starts, stops, retries, pauses and answers.",
    Role.ADMIN.value: "Also configures, deletes, purges, and manages users and API keys.",
}


def fields(grant: Any = None) -> dict[str, Any]:
    """A function that was granted before it was deployed stays on offer."""
    groups, granted = choices.groups(), grant.functions if grant else None
    return {
        "grant": grant or {"role": Role.VIEWER.value, "functions": None, "sees_data": True, "groups": []},
        "roles": ROLES,
        "functions": sorted(choices.functions().union(granted or ()), key=str.casefold),
        "groups": [(name, groups[name]) for name in sorted(groups, key=str.casefold)],
        "by_password": sign_ins.by_password(),
        "by_provider": bool(sign_ins.provider()),
    }


def read(form: QueryDict) -> dict[str, Any]:
    return {
        "role": form.get("role", ""),
        "functions": None if form.get("reach") == "all" else form.getlist("functions"),
        "sees_data": "sees_data" in form,
        "groups": [*form.getlist("groups"), *typed.names(form.get("new_groups", ""))],
        "reason": form.get("reason", ""),
    }


def page_after(request: HttpRequest, route: str) -> str:
    """An admin who has just limited themselves could not open the page that they came from."""
    model: Any = get_user_model()
    user = model._default_manager.filter(pk=request.user.pk).first()
    return reverse(route if user and user_access.is_unlimited_admin(user) else "durable:settings")
