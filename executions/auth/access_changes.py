"""What surrounds every change to people's access."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import get_user_model

from executions.auth import api_keys, combining, grants, principal, user_access
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.errors import Conflict
from executions.models import ApiKey, Installation, Role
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
        Installation.lock()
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
        found = user_access.of_user(user) if (user := _user(name)) else []
    return [Principal(name, access.role, access.functions) for access in found]


def _user(name: str) -> Any:
    if name.startswith(("key:", "system:")):
        return None
    users = get_user_model()._default_manager
    return users.filter(**{users.model.USERNAME_FIELD: name.removeprefix("user:")}).first()


def halt_if_access_is_lost(job: Job, permission: Permission) -> None:
    """For changes that are made elsewhere, as when a host project takes someone out of a group or deactivates them.

    An account of the provider changes only here, and the scheduler may not be told which group is the admins'.
    """
    key = ApiKey.objects.filter(access_key_id=job.acts_as_key).first() if job.acts_as_key else None
    user = api_keys.owner(key) if key else _user(job.acts_as)
    if getattr(getattr(user, "durable_member", None), "issuer", None):
        return
    if key:
        lost = api_keys.state(key) == "suspended"
    else:
        reach = Principal(job.acts_as, Role.VIEWER, None if job.reach is None else frozenset(job.reach), False)
        accesses = user_access.of_user(user) if user else None
        lost = accesses is not None and not any(
            access.may(permission) and combining.includes(access, reach) for access in accesses
        )
    if lost:
        job.status, job.halt_reason = JobStatus.HALTED, grants.halt_reason(job.acts_as)


def halt_jobs_of_deleted(user: Any) -> None:
    grants.halt_jobs_of(user_access.name_of(user))
