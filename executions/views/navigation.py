"""The links in the sidebar."""

from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

from executions.auth.principal import Permission, Principal

# label, icon, route, who sees it
_SECTIONS = [
    ("Overview", "gauge", "overview", Permission.VIEW),
    ("Executions", "list", "executions", Permission.VIEW),
    ("Approvals", "inbox", "approvals", Permission.SEE_CALLBACKS),
    ("Functions", "function", "functions", Permission.VIEW),
    ("Schedules", "clock", "schedules", Permission.VIEW),
    ("Limits", "filter", "limits", Permission.VIEW),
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
    sections = [(label, icon, reverse(f"durable:{route}")) for label, icon, route, needs in _SECTIONS if who.may(needs)]
    # Every address starts with the overview's, so the longest match is the section.
    current = max((url for _, _, url in sections if request.path.startswith(url)), key=len, default=None)
    return [Link(label, icon, url, url == current) for label, icon, url in sections]
