"""The functions and approval groups that a user or API key can be given."""

from django.contrib.auth.models import Group

from executions.models import ApiKey, Function
from executions.queries import inbox


def functions() -> set[str]:
    return set(Function.objects.values_list("name", flat=True))


def groups() -> dict[str, int]:
    """Each group's name, and how many approvals wait for it. Until it has a member, only those may name it."""
    of_keys = ApiKey.objects.filter(revoked_at=None).values_list("groups", flat=True)
    names = {*Group.objects.values_list("name", flat=True), *(name for names in of_keys for name in names)}
    return dict.fromkeys(names, 0) | inbox.waiting_by_group()
