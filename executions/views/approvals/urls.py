from django.urls import path

from executions.views.approvals import pages

urlpatterns = [
    path("approvals/", pages.waiting, name="approvals"),
    path("approvals/decided/", pages.decided, name="approvals_decided"),
    path("approvals/<str:callback_id>/", pages.one, name="approval"),
    path("approvals/<str:callback_id>/input/", pages.input_file, name="approval_input"),
]
