from django.urls import path

from executions.views.approvals import decided, one, waiting

urlpatterns = [
    path("approvals/", waiting.inbox_page, {"kind": "approval"}, name="approvals"),
    path("approvals/callbacks/", waiting.inbox_page, {"kind": "callback"}, name="approvals_callbacks"),
    path("approvals/decided/", decided.decided, name="approvals_decided"),
    path("approvals/<str:callback_id>/", one.one, name="approval"),
    path("approvals/<str:callback_id>/input/", one.input_payload, name="approval_input"),
    path("approvals/<str:callback_id>/details/", one.details_payload, name="approval_details"),
]
