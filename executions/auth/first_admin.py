"""The link that `up` prints while there is no user. It is signed, not stored, and the first user's arrival ends it."""

from datetime import timedelta

from django.contrib.auth import get_user_model
from django.core import signing
from django.urls import reverse

from executions.auth import sign_ins, users
from executions.auth.principal import Principal
from executions.database import sql
from executions.errors import NotFound
from executions.models import Installation, Role

LIFE = timedelta(days=1)
_LINK = Principal("system:first-admin-link", Role.ADMIN)


def is_needed() -> bool:
    return sign_ins.by_password() and not get_user_model()._default_manager.exists()


def link_path() -> str | None:
    return reverse("durable:first_admin", args=[_signer().sign("admin")]) if is_needed() else None


def check(token: str) -> None:
    sign_ins.require_passwords()
    try:
        _signer().unsign(token, LIFE)
    except signing.BadSignature:
        raise NotFound("This link is incomplete or over a day old. Restart `up` to get a new one.") from None
    if not is_needed():
        raise NotFound("This link has been used: there is already a user. Sign in instead.")


def create(token: str, username: str, password: str) -> None:
    with sql.atomic():
        # Of two who send the form at once, the second waits here and is then refused.
        list(Installation.objects.select_for_update())
        check(token)
        users.create(_LINK, username, password, Role.ADMIN)


def _signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=__name__, sep=".")
