from django.urls import re_path

from executions.lambda_api import dispatch

# Every path of Lambda's starts with a date. Which operation it is, the service model says.
urlpatterns = [re_path(r"^(?P<path>\d{4}-\d\d-\d\d/[\s\S]*)", dispatch.serve, name="lambda")]
