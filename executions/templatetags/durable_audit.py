from django import template

from executions.retention import audit_entries

register = template.Library()


@register.simple_tag
def audit_days() -> int | None:
    return audit_entries.kept_days()
