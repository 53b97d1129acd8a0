from django.http import HttpRequest, HttpResponse

from executions.access.principal import Permission, Principal
from executions.views.base import page, render


@page(Permission.SEE_CALLBACKS)
def overview(request: HttpRequest, who: Principal) -> HttpResponse:
    return render(request, "executions/base.html")
