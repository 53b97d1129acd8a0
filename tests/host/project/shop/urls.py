from celery import current_app
from django.db import transaction
from django.http import JsonResponse
from django.shortcuts import render
from django.urls import include, path, reverse

import durable_admin
from shop.models import Order


def order(request):
    execution = durable_admin.start("ship", {"order": Order.objects.create().id})
    transaction.set_rollback("cancel" in request.GET)
    return JsonResponse({"id": execution.id, "celery": current_app.main, "login": reverse("login")})


urlpatterns = [
    path("order/", order),
    path("accounts/login/", lambda request: render(request, "base.html"), name="login"),
    path("ops/durable/", include("executions.urls")),
]
