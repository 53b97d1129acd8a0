"""What surrounds every change to people's access."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth import get_user_model

from executions.auth import api_keys, combining, grants, principal, user_access
from executions.auth.principal import Principal
from executions.database import sql
from executions.errors import Conflict
from executions.models import ApiKey, Installation
from executions.models.job import Job, JobStatus


@contextmanager
def by_admin(who: Principal) -> Iterator[None]:
    who.require_unlimited_admin()
    with one_at_a_time():
        had_admin = user_access.any_admin()
        yield
        if had_admin and not user_access.any_admin():
            raise Conflict("This would leave no active admin with access to everything. Make another one first.")


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """A transaction, at whose end the bulk jobs of anyone who has lost some access are halted."""
    with sql.atomic():
        # Otherwise two admins could each demote the other.
        list(Installation.objects.select_for_update())
        actors = Job.objects.filter(status=JobStatus.RUNNING).values_list("acts_as", "acts_as_key")
        before = {actor: _accesses(*actor) for actor in set(actors)}
        yield
        for actor, had in before.items():
            has = _accesses(*actor)
            if not all(any(combining.includes(new, old) for new in has) for old in had):
                grants.halt_jobs_of(*actor)


def _accesses(name: str, access_key_id: str | None) -> list[Principal]:
    """Only the role and the functions, since a job needs neither data nor approval groups."""
    if access_key_id:
        keys = ApiKey.objects.filter(access_key_id=access_key_id)
        found = [principal.of_key(key) for key in keys if api_keys.state(key) == "active"]
    else:
        users = get_user_model()._default_manager
        named = users.filter(**{users.model.USERNAME_FIELD: name.removeprefix("user:")})
        found = [access for user in named for access in user_access.of_user(user)]
    return [Principal(name, access.role, access.functions) for access in found]
