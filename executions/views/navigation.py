"""The links in the sidebar."""

from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

from executions.access.principal import Permission, Principal

# label, icon, route, who sees it
_SECTIONS = [
    ("Overview", "gauge", "overview", Permission.VIEW),
    ("Executions", "list", "executions", Permission.VIEW),
    ("Approvals", "inbox", "approvals", Permission.SEE_CALLBACKS),
    ("Functions", "function", "functions", Permission.VIEW),
    ("Bulk jobs", "layers", "jobs", Permission.VIEW),
    ("Idempotency", "key", "idempotency_keys", Permission.VIEW),
    ("Retention", "archive", "retention", Permission.VIEW),
    ("Settings", "settings", "settings", Permission.SEE_CALLBACKS),
]


@dataclass(frozen=True)
class Link:
    label: str
    icon: str
    url: str
    current: bool


def links(request: HttpRequest, who: Principal) -> list[Link]:
    found = []
    for label, icon, route, permission in _SECTIONS:
        if who.may(permission):
            try:
                url = reverse(f"durable:{route}")
            except NoReverseMatch:
                continue
            current = request.path == url if route == "overview" else request.path.startswith(url)
            found.append(Link(label, icon, url, current))
    return found
