"""What the text in the search box finds."""

import re
from uuid import UUID

from django.db.models import Q

from executions.engine.start import search_text
from executions.models import Function, SearchField
from executions.models.execution import ExecutionQuerySet


def functions_named(name: str) -> list[str]:
    """The function with this name or, if there is none, those that differ from it only in case."""
    alike = list(Function.objects.filter(name__iexact=name).values_list("name", flat=True))
    return alike if alike and name not in alike else [name]


def search(rows: ExecutionQuerySet, text: str, *, sees_data: bool) -> ExecutionQuerySet:
    if arn := re.fullmatch(r"arn:.*/([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})", text, re.IGNORECASE):
        return rows.filter(id=UUID(arn[1]))
    found = Q(name__icontains=text)
    if re.fullmatch(r"[0-9a-f]{8,32}", digits := text.replace("-", "").lower()):
        found |= Q(id__range=(UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))))
    if sees_data:
        found |= Q(error_type__icontains=text) | Q(error_message__icontains=text)
        field, equals, value = text.partition("=")
        if equals:
            having = SearchField.objects.filter(field=field.strip(), value=search_text(value))
            found |= Q(id__in=having.values("execution_id"))
    return rows.filter(found)
