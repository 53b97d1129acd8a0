"""The page for an address that leads nowhere."""

from contextvars import ContextVar

from django.http import HttpRequest, HttpResponseBase
from django.urls import get_script_prefix, is_valid_path, path, register_converter, reverse
from django.urls.converters import PathConverter
from django.views.decorators.csrf import csrf_exempt

from executions.errors import NotFound
from executions.views.base import refusal_page

_asking_others = ContextVar("asking_others", default=False)


@csrf_exempt
def not_found(request: HttpRequest, exception: Exception | None = None, address: str = "") -> HttpResponseBase:
    """Also the `handler404` of the standalone product."""
    return refusal_page(request, NotFound("There is no page at this address. Check it for a typing mistake."))


class _Unclaimed(PathConverter):
    """Matches what lies under our prefix in a host project, unless one of the host's own routes has it."""

    def to_python(self, value: str) -> str:
        prefix = "/" + reverse("durable:overview").removeprefix(get_script_prefix())
        # Without a prefix, an unknown address is as likely to be the host's, and its own 404 page answers.
        if prefix == "/" or _asking_others.get():
            raise ValueError
        asking = _asking_others.set(True)
        try:
            # Django redirects to the address with a final slash only if the one without matches nothing.
            if is_valid_path(prefix + value) or is_valid_path(f"{prefix}{value}/"):
                raise ValueError
        finally:
            _asking_others.reset(asking)
        return value


register_converter(_Unclaimed, "durable_unclaimed")
urlpatterns = [path("<durable_unclaimed:address>", not_found, name="not_found")]
