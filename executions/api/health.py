from django.db import Error
from django.http import HttpRequest, HttpResponse

from executions.engine import outages
from executions.models import Installation


def healthz(request: HttpRequest) -> HttpResponse:
    """Needs no API key. The web server starts only after the functions that it was given are registered."""
    try:
        ready = Installation.objects.exists() and outages.is_writable()
    except Error:
        ready = False
    return HttpResponse("ok\n" if ready else "not ready\n", status=200 if ready else 503, content_type="text/plain")
