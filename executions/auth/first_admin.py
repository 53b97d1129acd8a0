"""The link that `up` prints while no admin can sign in. It is signed, not stored, and works once."""

from datetime import timedelta

from django.contrib.auth import get_user_model
from django.core import signing
from django.urls import reverse

from executions.auth import audit, sign_ins, user_access, users
from executions.auth.principal import Principal
from executions.errors import Invalid, NotFound
from executions.models import AuditEntry, Member, Role

LIFE = timedelta(days=1)
_LINK = Principal("system:first-admin-link", Role.ADMIN)


def is_needed() -> bool:
    if sign_ins.by_password():
        return not get_user_model()._default_manager.exists()
    # With passwords off, neither the accounts that there are nor `createsuperuser` are a way in.
    return not sign_ins.by_host() and not user_access.any_admin()


def link_path() -> str | None:
    return reverse("durable:first_admin", args=[_signer().sign("admin")]) if is_needed() else None


def check(token: str) -> None:
    if sign_ins.by_host():
        sign_ins.require_passwords()
    if not is_needed():
        raise NotFound("This link has been used: there is already a user. Sign in instead.")
    try:
        _signer().unsign(token, LIFE)
    except signing.BadSignature:
        raise NotFound("This link is incomplete, used or over a day old. Restart `up` to get a new one.") from None


def create(token: str, username: str, password: str) -> None:
    if not password:
        raise Invalid("Choose a password.")
    # Of two who send the form at once, the second is refused.
    users.create(_LINK, username, password, Role.ADMIN, precondition=lambda: check(token))


def promote(member: Member) -> None:
    """For someone who came through the link and then through the provider. Call `check` under the same lock."""
    member.role, member.functions, member.sees_data = Role.ADMIN.value, None, True
    member.save()
    audit.record(_LINK, "update_user", user=member.user.get_username(), role=member.role)


def _signer() -> signing.TimestampSigner:
    # Each use changes the salt, so that a used link stays dead if its admin loses their access.
    last_use = AuditEntry.objects.filter(actor=_LINK.name).values_list("id", flat=True).order_by("id").last()
    return signing.TimestampSigner(salt=f"{__name__}{last_use or ''}", sep=".")
