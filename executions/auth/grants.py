"""What users, groups and API keys share: the checks on a grant, and what losing one stops."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.db.models import Q
from django.utils.crypto import salted_hmac

from executions.auth import choices
from executions.errors import Conflict, Invalid
from executions.models import Role
from executions.models.job import Job, JobStatus
from executions.models.member import Grant

_FUNCTION = re.compile(r"[a-zA-Z0-9_.-]{1,140}")
GROUP_CHARS = 150


class Changed(Conflict):
    """It is no longer as the form showed it."""


def checked(given_role: str, given_functions: Iterable[str] | None, sees_data: bool) -> dict[str, Any]:
    """The columns that the grants of users and API keys share."""
    return {"role": role(given_role), "functions": functions(given_functions), "sees_data": sees_data}


def role(text: str) -> str:
    if (cleaned := text.strip().lower()) not in Role.values:
        raise Invalid(f"The role must be one of {', '.join(Role.values)}, not {text[:40]!r}.")
    return cleaned


def functions(names: Iterable[str] | None) -> list[str] | None:
    """None is every function. A name need not be registered yet."""
    if names is None:
        return None
    cleaned = _distinct(names)
    if not cleaned:
        raise Invalid("Name at least one function, or give access to all of them.")
    for name in cleaned:
        if not _FUNCTION.fullmatch(name):
            raise Invalid(f"{name[:80]!r} is not a function name.")
    check_spelling("function", cleaned, choices.functions())
    return cleaned


def groups(names: Iterable[str]) -> list[str]:
    cleaned = [label(name, "A group's name", GROUP_CHARS) for name in _distinct(names)]
    check_spelling("group", cleaned, choices.groups())
    return cleaned


def check_spelling(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    """A name may be new, but one that differs from a known one only in letter case would silently match nothing."""
    alike = {name.casefold(): name for name in known}
    for name in given:
        if name not in known and (meant := alike.get(name.casefold())):
            raise Invalid(f"There is no {kind} {name!r}, but there is {meant!r}. Letter case counts.")


def label(text: str, what: str, longest: int) -> str:
    text = text.strip()
    if not 1 <= len(text) <= longest or not text.isprintable():
        raise Invalid(f"{what} must be 1 to {longest} printable characters.")
    return text


def _distinct(names: Iterable[str]) -> list[str]:
    return sorted({name.strip() for name in names} - {""})


def facts(grant: Any) -> dict[str, Any]:
    """What the audit trail records of a grant."""
    return {part: getattr(grant, part) for part in ("role", "functions", "sees_data", "groups")}


def revision(*state: Any) -> str:
    """Changes with the state, so that a form can say which one it showed."""
    return salted_hmac(__name__, repr(state), algorithm="sha256").hexdigest()


def check_revision(name: str, shown: str | None, present: str) -> None:
    if shown not in (None, present):
        raise Changed(f"Nothing was done, because {name} has changed since this form was opened.")


def change(grant: Grant, changes: Mapping[str, Any]) -> None:
    """Check and set whichever of a grant's own parts are among `changes`."""
    for part, check in (("role", role), ("functions", functions), ("sees_data", bool)):
        if part in changes:
            setattr(grant, part, check(changes[part]))


def halt_jobs_of(name: str, access_key_id: str | None = None) -> None:
    """A job acts in someone's name, so it must not outlast their right to act."""
    running = Job.objects.filter(acts_as=name, status=JobStatus.RUNNING, releases_function=False)
    # Another API key of the same name keeps its jobs. A job that doesn't say which one started it is halted.
    running = running.filter(Q(acts_as_key=None) | Q(acts_as_key=access_key_id))
    running.update(status=JobStatus.HALTED, halt_reason=halt_reason(name))


def halt_reason(name: str) -> str:
    return f"The access of {name} was changed or taken away."
