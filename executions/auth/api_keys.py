"""API keys. Each has a bearer token, stored hashed, and a SigV4 pair whose secret is stored encrypted."""

import base64
import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from cryptography.fernet import Fernet
from django.contrib.auth import get_user_model
from django.db import IntegrityError
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from executions.auth import audit, grants, principal, user_access
from executions.auth.principal import Principal
from executions.database import clock, sql
from executions.errors import Conflict, Invalid, NotFound, Refused
from executions.formats import payloads
from executions.models import ApiKey

NAME_CHARS = 100
# Noting every use would make every read a write.
_NOTE_USE_EVERY = timedelta(minutes=1)
# Someone who has left never signs in again, so the provider never gets to tell us that they have.
_OWNER_ABSENCE = timedelta(days=30)


class Unauthenticated(Refused):
    http_status = 401
    lambda_name = "UnrecognizedClientException"


class AlreadyCreated(Conflict):
    def __init__(self, key: ApiKey) -> None:
        self.key = key
        super().__init__(f"This form has already created the API key {key.name}.")


@dataclass(frozen=True)
class Credentials:
    """Shown once: the token cannot be recovered, and the secret is never shown again."""

    key: ApiKey
    access_key_id: str
    secret_access_key: str = field(repr=False)
    token: str = field(repr=False)


def create(
    who: Principal,
    name: str,
    role: str,
    functions: Iterable[str] | None = None,
    sees_data: bool = True,
    groups: Iterable[str] = (),
    expires_at: datetime | None = None,
    reason: str = "",
    form_id: UUID | None = None,
    personal: bool = False,
) -> Credentials:
    """Names may repeat, so that an API key can be replaced before the old one is revoked.

    A `personal` one works only while its creator is an admin, and so does any that it creates in turn.
    Raises AlreadyCreated if the form with this `form_id` has been sent before.
    """
    who.require_unlimited_admin()
    now = clock.now()
    if expires_at is not None and not now < expires_at < now + timedelta(days=36500):
        raise Invalid("An API key's expiry must be in the future, and within 100 years.")
    secret, token = secrets.token_hex(20), f"dat_{secrets.token_hex(24)}"
    grant = grants.checked(role, functions, sees_data) | {"groups": grants.groups(groups)}
    key = ApiKey(
        name=grants.label(name, "An API key's name", NAME_CHARS),
        access_key_id="DAKI" + base64.b32encode(secrets.token_bytes(10)).decode(),
        encrypted_secret=_cipher().encrypt(secret.encode()).decode(),
        token_digest=_digest(token),
        created_at=now,
        expires_at=expires_at,
        form_id=form_id,
        owner_id=who.user_id if personal or who.access_key_id else None,
        **grant,
    )
    try:
        with sql.atomic():
            key.save()
            _record(who, "create_key", key, reason, **grant, **({"personal": True} if key.owner_id else {}))
    except IntegrityError:
        if form_id is None:
            raise
        raise AlreadyCreated(ApiKey.objects.get(form_id=form_id)) from None
    return Credentials(key, key.access_key_id, secret, token)


def revoke(who: Principal, access_key_id: str, reason: str = "") -> ApiKey:
    who.require_unlimited_admin()
    with sql.atomic():
        key = _find("access_key_id", access_key_id.strip())
        if key is None:
            raise NotFound("There is no API key with this access key id.")
        key.revoked_at = clock.now()
        if not ApiKey.objects.filter(id=key.id, revoked_at=None).update(revoked_at=key.revoked_at):
            raise Conflict("This API key is already revoked.")
        _record(who, "revoke_key", key, reason)
        grants.halt_jobs_of(principal.of_key(key).name, key.access_key_id)
    return key


def listed(who: Principal) -> QuerySet[ApiKey]:
    """Newest first, expired and revoked ones included."""
    who.require_unlimited_admin()
    return ApiKey.objects.order_by("-id")


def state(key: ApiKey) -> str:
    """active, suspended, expired or revoked."""
    if key.revoked_at:
        return "revoked"
    if key.expires_at and key.expires_at <= clock.now():
        return "expired"
    return "suspended" if key.owner_id and not _is_still_admin(owner(key)) else "active"


def owner(key: ApiKey) -> Any:
    """None unless it is a personal API key whose owner still has an account."""
    users = get_user_model()._default_manager.select_related("durable_member")
    return users.filter(pk=key.owner_id).first() if key.owner_id else None


def _is_still_admin(user: Any) -> bool:
    if user is None or not user_access.is_unlimited_admin(user):
        return False
    member = getattr(user, "durable_member", None)
    return not (member and member.issuer) or user.last_login > timezone.now() - _OWNER_ABSENCE


def authenticate(token: str) -> Principal:
    """Whose bearer token this is. Raises Unauthenticated."""
    return _admit(_find("token_digest", _digest(token.strip())))


def signing_key(access_key_id: str) -> tuple[Principal, str]:
    """Whose access key id this is, and the secret that their signature must match. Raises Unauthenticated."""
    key = _find("access_key_id", access_key_id)
    who = _admit(key)
    assert key is not None
    return who, _cipher().decrypt(key.encrypted_secret).decode()


def _find(column: str, value: str) -> ApiKey | None:
    found = sql.select(ApiKey, f"t.{column} = %s", [value]) if value.isascii() and value.isalnum() else []
    return found[0] if found else None


def _admit(key: ApiKey | None) -> Principal:
    if key is None:
        raise Unauthenticated("There is no such key.")
    if (condition := state(key)) == "suspended":
        raise Unauthenticated("This API key is suspended: its owner is no longer an admin, or must sign in again.")
    if condition != "active":
        raise Unauthenticated(f"This key is {condition}.")
    now = clock.now()
    if key.last_used_at is None or now - key.last_used_at > _NOTE_USE_EVERY:
        ApiKey.objects.filter(id=key.id).update(last_used_at=now)
    return principal.of_key(key)


def _record(who: Principal, action: str, key: ApiKey, reason: str, **details: Any) -> None:
    audit.record(who, action, reason=payloads.reason(reason), key=key.name, access_key_id=key.access_key_id, **details)


def _digest(token: str) -> str:
    # A token is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _cipher() -> Fernet:
    derived = salted_hmac("executions.access.keys", "signing secrets", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))
