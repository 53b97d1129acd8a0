from django.urls import include, path

urlpatterns = [path("", include("executions.urls"))]
handler404 = "executions.views.not_found.not_found"
