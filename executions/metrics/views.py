from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from executions.auth import api_keys
from executions.auth.principal import Permission
from executions.database.outages import OUTAGE
from executions.errors import Refused
from executions.metrics.collector import Readings


@login_not_required
@non_atomic_requests
@csrf_exempt
@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    try:
        if scheme.lower() != "bearer":
            raise api_keys.Unauthenticated("Send an API key's token in the header `Authorization: Bearer TOKEN`.")
        who = api_keys.authenticate(token)
        who.require(Permission.VIEW)
        return HttpResponse(generate_latest(Readings(who)), content_type=CONTENT_TYPE_PLAIN_0_0_4)
    except Refused as refusal:
        return _no(refusal.http_status, str(refusal))
    except OUTAGE:
        return _no(503, "The database is not answering.")


def _no(status: int, why: str) -> HttpResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return HttpResponse(f"{why}\n", status=status, content_type="text/plain; charset=utf-8", headers=headers)
