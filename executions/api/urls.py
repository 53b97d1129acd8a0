from django.urls import path

from executions.api import health

urlpatterns = [path("healthz", health.healthz, name="healthz")]
