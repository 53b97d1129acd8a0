from django.urls import path

from executions.api import health, v1

urlpatterns = [path("healthz", health.healthz, name="healthz"), path("api/v1/", v1.api.urls)]
