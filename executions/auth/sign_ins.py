"""Whether people sign in with a password here, and ending a user's sign-ins for good.

Django only ignores the sessions of an inactive user, so they would work again after a reactivation. Not every session
store can be searched by user, so each session notes when it began, and is compared with the user's last cut-off.
"""

from typing import Any

from django.conf import settings
from django.contrib import auth
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from executions.errors import Forbidden
from executions.models import Member

_BEGAN = "durable_signed_in_at"


def by_password() -> bool:
    """Off unless a project asks for it: our form would bypass its sign-on, and our accounts would open all its site."""
    return bool(getattr(settings, "DURABLE_PASSWORD_SIGN_IN", False))


def require_passwords() -> None:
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


def is_signed_in(request: HttpRequest) -> bool:
    if not request.user.is_authenticated:
        return False
    member: Member | None = getattr(request.user, "durable_member", None)
    if member and member.signed_out_at and request.session.get(_BEGAN, 0) <= member.signed_out_at.timestamp():
        auth.logout(request)
        return False
    return True
