from django.urls import path

from executions.views.execution import cancel, dialogs, download, priority, retry, signals, tabs

_AT = "executions/<str:execution_id>/"
urlpatterns = [
    path(_AT, tabs.timeline, name="execution"),
    path(_AT + "history/", tabs.history, name="execution_history"),
    path(_AT + "logs/", tabs.logs, name="execution_logs"),
    path(_AT + "children/", tabs.children, name="execution_children"),
    path(_AT + "audit/", tabs.audit, name="execution_audit"),
    path(_AT + "events/<int:number>/payload/", download.of_event, name="event_payload"),
    path(_AT + "operations/<str:operation_id>/result/", download.of_operation, name="operation_result"),
    *signals.urlpatterns,
    path(_AT + "stop/", dialogs.stop, name="execution_stop"),
    path(_AT + "cancel/", cancel.cancel, name="execution_cancel"),
    path(_AT + "pause/", dialogs.pause, name="execution_pause"),
    path(_AT + "resume/", dialogs.resume, name="execution_resume"),
    path(_AT + "wake/", dialogs.wake, name="execution_wake"),
    path(_AT + "extend/", dialogs.extend, name="execution_extend"),
    path(_AT + "priority/", priority.change, name="execution_priority"),
    path(_AT + "handled/", dialogs.mark_handled, name="execution_handled"),
    path(_AT + "hold/", dialogs.hold, name="execution_hold"),
    path(_AT + "release/", dialogs.release, name="execution_release"),
    path(_AT + "delete/", dialogs.delete, name="execution_delete"),
    path(_AT + "retry/", retry.retry, name="execution_retry"),
]
