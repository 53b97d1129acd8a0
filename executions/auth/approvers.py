"""The people in an approval group."""

from executions.auth import user_access
from executions.auth.principal import Principal


def of_group(group: str) -> list[tuple[Principal, str]]:
    """Each with their e-mail address, or "". Someone who has several accesses comes once for each."""
    roles = user_access.group_roles()
    giving_it = [role.name for role in roles if role.source == user_access.DJANGO and group in role.groups]
    return [
        (access, getattr(user, user.get_email_field_name(), None) or "")
        for user in user_access.accounts([group, *giving_it]).iterator(200)
        for access in user_access.of_user(user, roles)
        if group in access.groups
    ]
