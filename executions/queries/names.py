"""Finding executions by their name alone."""

from uuid import UUID

from executions.models import Execution, Function


def execution_ids(name: str) -> list[UUID]:
    """Of every function. The index of names begins with the function, so the query lists them."""
    functions = list(Function.objects.values_list("name", flat=True))
    return list(Execution.objects.filter(function__in=functions, name=name.strip()).values_list("id", flat=True))
