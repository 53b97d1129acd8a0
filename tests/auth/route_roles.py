"""Who may use each route, by its URL name. Kept apart from the code, so that neither follows the other unnoticed."""

ADMINS = {"admin"}
OPERATORS = ADMINS | {"operator"}
VIEWERS = OPERATORS | {"viewer"}
ANSWERERS = OPERATORS | {"approver"}
EVERY_ROLE = VIEWERS | ANSWERERS

# They hold nothing of the installation's. The first admin's link is its own credential.
PUBLIC = {
    *("healthz", "login", "logout", "first_admin", "sign_on_begin", "sign_on_finish", "not_found"),
    *("api-docs", "api-unknown", "api:api-root", "api:openapi-json", "api:openapi-view"),
}


# The kind of thing that a route's parameter names, where the path segment before it does not say.
KINDS = {"approvals": "callbacks", "exports": "executions", "of": "functions", "idempotency-keys": "idempotency"}


def _each(roles, names):
    return dict.fromkeys(names.split(), roles)


PAGES = {
    **_each(
        EVERY_ROLE,
        """settings approvals approvals_decided approvals_callbacks approval approval_input
        approval_details access_switch""",
    ),
    **_each(
        VIEWERS,
        """overview executions executions_count executions_export functions function jobs job
        execution execution_history execution_logs execution_children execution_audit event_payload operation_result
        retention export idempotency_keys schedules schedule execution_signals signal_data limits""",
    ),
    **_each(
        OPERATORS,
        """start executions_select function_pause function_resume job_confirm job_continue job_cancel
        execution_stop execution_pause execution_resume execution_wake execution_extend execution_handled
        execution_retry execution_priority execution_cancel schedule_create schedule_times schedule_edit schedule_pause
        schedule_resume schedule_run schedule_backfill schedule_clear_queue schedule_delete execution_signal""",
    ),
    **_each(
        ADMINS,
        """function_configure users user_add user_edit user_remove keys key_create key_revoke audit
        execution_hold execution_release execution_delete purge erase change_retention apply_retention
        release_key erase_key limit_change alerts destination destination_test audit_retention encryption
        sign_on sign_on_check group_role_add group_role_edit group_role_remove""",
    ),
}
# Where posting to a page takes more than seeing it.
POSTED = _each(ANSWERERS, "approvals approvals_callbacks approval")

ADMIN_API = {
    **_each(EVERY_ROLE, "get_caller list_callbacks get_callback"),
    **_each(ANSWERERS, "succeed_callback fail_callback heartbeat_callback"),
    **_each(
        VIEWERS,
        """list_executions get_execution list_operations get_operation list_history list_logs list_execution_audit
        list_functions get_function get_function_map
        list_jobs get_job list_job_items get_overview get_statistics
        list_retention list_purge_history export_execution list_idempotency_keys get_idempotency_key
        list_schedules get_schedule list_ticks list_signals get_execution_by_name list_limits get_limit""",
    ),
    **_each(
        OPERATORS,
        """start_execution stop_execution pause_execution resume_execution retry_execution wake_execution
        extend_deadline mark_handled pause_function resume_function draft_job start_job continue_job cancel_job
        set_priority cancel_execution create_schedule update_schedule delete_schedule pause_schedule resume_schedule
        run_schedule backfill_schedule clear_schedule_queue signal_execution signal_function""",
    ),
    **_each(
        ADMINS,
        """delete_execution hold_execution release_hold configure_function list_audit
        purge get_purge apply_retention erase_executions release_idempotency_key erase_idempotency_key
        list_keys create_key revoke_key list_users create_user get_user update_user remove_user change_limit
        list_destinations list_deliveries send_test get_audit_retention change_audit_retention
        get_sign_on list_group_roles create_group_role update_group_role remove_group_role""",
    ),
}

# One pattern serves the Lambda API, whose own tests walk each of its operations as each role.
OTHERS = {"metrics": VIEWERS, "lambda": VIEWERS}
