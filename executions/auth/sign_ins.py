"""How people sign in here, and ending a user's sign-ins for good.

Django only ignores the sessions of an inactive user, so they would work again after a reactivation. Not every session
store can be searched by user, so each session notes when it began, and is compared with the user's last cut-off.
"""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from executions.errors import Forbidden
from executions.models import Member

_BEGAN = "durable_signed_in_at"


@dataclass(frozen=True)
class Provider:
    """The OpenID Connect provider of the stand-alone product."""

    issuer: str  # with no slash at its end
    client_id: str
    client_secret: str = field(repr=False)
    groups_claim: str
    admin_group: str
    scopes: list[str]  # empty to choose them from what the provider offers
    session_hours: int


def provider() -> Provider | None:
    """It is never read from the environment here, so a stray variable cannot open a second way into a host project."""
    options = getattr(settings, "DURABLE_OIDC", None)
    return Provider(**options) if options else None


def by_host() -> bool:
    """Whether signing in is left to a host project."""
    return not by_password() and not provider()


def by_password() -> bool:
    """Off unless a project asks for it: our form would bypass its sign-on, and our accounts would open all its site."""
    return bool(getattr(settings, "DURABLE_PASSWORD_SIGN_IN", False))


def require_passwords() -> None:
    if provider() and not by_password():
        raise Forbidden("Password sign-in is turned off here. Everyone uses single sign-on.")
    if not by_password():
        raise Forbidden(
            "This site has its own sign-in, so accounts and passwords are not managed here. "
            "To change that, set DURABLE_PASSWORD_SIGN_IN = True in its Django settings."
        )


@receiver(auth.user_logged_in)
def _note_beginning(request: HttpRequest, **_: Any) -> None:
    # A host project's token sign-in may send this signal with no session.
    if hasattr(request, "session"):
        request.session[_BEGAN] = timezone.now().timestamp()


def end_all(user: Any) -> None:
    Member.objects.filter(user=user).update(signed_out_at=timezone.now())


def is_open_to(member: Member | None) -> bool:
    """Whether this account's way of signing in, by password or through its provider, is still turned on."""
    configured = provider()
    if member and member.issuer:
        return configured is not None and configured.issuer == member.issuer
    return by_password() or not configured


def is_signed_in(request: HttpRequest) -> bool:
    if not request.user.is_authenticated:
        return False
    member: Member | None = getattr(request.user, "durable_member", None)
    if not is_open_to(member) or (member and _has_ended(member, request.session.get(_BEGAN, 0))):
        auth.logout(request)
        return False
    return True


def _has_ended(member: Member, began: float) -> bool:
    if member.signed_out_at and began <= member.signed_out_at.timestamp():
        return True
    # The provider tells us someone's groups only when they sign in, so they must do that again before long.
    if member.issuer and (configured := provider()):
        return began < (timezone.now() - timedelta(hours=configured.session_hours)).timestamp()
    return False
