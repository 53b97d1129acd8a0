"""The functions and groups that a user or API key can be given."""

from django.contrib.auth.models import Group

from executions.models import ApiKey, Function, Member
from executions.models.member import GroupRole, Invitation
from executions.queries import inbox


def functions() -> set[str]:
    return set(Function.objects.values_list("name", flat=True))


def groups() -> dict[str, int]:
    """Each group's name, and how many approvals wait for it. Until it has a member, only those may name it."""
    names = django_groups()
    for rows in (ApiKey.objects.filter(revoked_at=None), GroupRole.objects.all(), Invitation.objects.all()):
        names.update(*rows.values_list("groups", flat=True))
    return dict.fromkeys(names, 0) | inbox.waiting_by_group()


def django_groups() -> set[str]:
    return set(Group.objects.values_list("name", flat=True))


def provider_groups() -> set[str]:
    """Those that the provider has named for anyone who has an account here."""
    return {name for names in Member.objects.values_list("provider_groups", flat=True) for name in names or ()}
