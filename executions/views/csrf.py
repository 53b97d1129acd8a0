"""Django's CSRF check, with a refusal that our pages can show in place of the project's bare 403 page."""

import logging
from collections.abc import Callable
from typing import Any, NoReturn

from django.http import HttpRequest
from django.middleware.csrf import CsrfViewMiddleware
from django.utils.decorators import decorator_from_middleware

from executions.errors import Forbidden

logger = logging.getLogger("django.security.csrf")


class StaleForm(Forbidden):
    pass


class _Check(CsrfViewMiddleware):
    def _reject(self, request: HttpRequest, reason: str) -> NoReturn:
        logger.warning("Forbidden (%s): %r", reason, request.path)
        if reason.startswith(("Origin", "Referer")):
            raise Forbidden(
                "The form was sent from an address that this server does not know as its own, so nothing was changed. "
                "Behind a proxy, an admin must set DURABLE_PUBLIC_URL or CSRF_TRUSTED_ORIGINS."
            )
        raise StaleForm(
            "Nothing was changed, because the form was opened before your latest sign-in, perhaps in another tab, "
            "or because your browser blocks this site's cookies. Please try again."
        )


protect: Callable[..., Any] = decorator_from_middleware(_Check)
