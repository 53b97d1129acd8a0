from django.urls import path

from executions.metrics import views

urlpatterns = [path("metrics", views.metrics, name="metrics")]
