from django.db import Error
from django.http import HttpRequest, HttpResponse

from executions.database import outages
from executions.models import Installation


def healthz(request: HttpRequest) -> HttpResponse:
    """Needs no API key. The web server starts only after the functions that it was given are registered."""
    try:
        outages.require_writable()
        ready = Installation.objects.exists()
    except Error:
        ready = False
    return HttpResponse("ok\n" if ready else "not ready\n", status=200 if ready else 503, content_type="text/plain")
