"""Checking a user's own password, and changing it."""

from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest

from executions.auth import audit, sign_ins, throttle, users
from executions.auth.principal import Principal
from executions.database import sql
from executions.errors import Invalid


def verified(request: HttpRequest, username: str, password: str) -> Any:
    """The user, or None. Raises Throttled after too many failures."""
    sign_ins.require_passwords()
    model: Any = auth.get_user_model()
    username, field = model.normalize_username(username.strip()), model.USERNAME_FIELD
    address = _address(request)
    throttle.attempt(username, address)
    # Phones capitalise the first letter.
    alike = list(model._default_manager.filter(**{f"{field}__iexact": username}).values_list(field, flat=True)[:2])
    user = auth.authenticate(request, username=alike[0] if len(alike) == 1 else username, password=password)
    if user and users.uses_provider(user):
        return None  # a password that `changepassword` gave them would outlast their leaving the provider
    if user:
        throttle.succeeded(username, address)
    return user


def _address(request: HttpRequest) -> str:
    """Behind a proxy everyone has the proxy's address, and one stranger's guesses would lock them all out."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    # The last entry is the proxy's own word; the caller can write the others.
    return forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", "")


def change(request: HttpRequest, who: Principal, current: str, new: str) -> None:
    """It signs the user out everywhere but here."""
    user = verified(request, who.name, current)
    if user is None:
        raise Invalid("The current password is wrong.")
    users.set_password(user, new)
    with sql.atomic():
        user.save(update_fields=["password"])
        audit.record(who, "change_password")
    auth.update_session_auth_hash(request, user)
