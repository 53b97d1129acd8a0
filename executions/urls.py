"""Every interface, for one `include()`."""

from django.urls import include, path

app_name = "durable"
urlpatterns = [
    path("", include("executions.api.urls")),
    path("", include("executions.metrics.urls")),
    path("", include("executions.lambda_api.urls")),
    path("", include("executions.views.urls")),
]
