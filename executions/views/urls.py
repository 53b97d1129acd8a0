from importlib import import_module

from django.urls import URLPattern, URLResolver, path

from executions.views import accounts, functions, jobs, listing, overview, settings, start

urlpatterns: list[URLPattern | URLResolver] = [
    path("", overview.overview, name="overview"),
    path("accounts/login/", accounts.sign_in, name="login"),
    path("accounts/logout/", accounts.sign_out, name="logout"),
    path("accounts/first-admin/<str:token>/", accounts.create_first_admin, name="first_admin"),
    path("executions/", listing.executions, name="executions"),
    path("executions/count/", listing.count, name="executions_count"),
    path("executions/export/", listing.export, name="executions_export"),
    path("executions/select/", jobs.select, name="executions_select"),
    path("executions/start/", start.start, name="start"),
    path("functions/", functions.functions, name="functions"),
    path("functions/<str:name>/", functions.function, name="function"),
    path("functions/<str:name>/configure/", functions.configure, name="function_configure"),
    path("functions/<str:name>/pause/", functions.pause, name="function_pause"),
    path("functions/<str:name>/resume/", functions.resume, name="function_resume"),
    path("jobs/", jobs.jobs, name="jobs"),
    path("jobs/<str:job_id>/", jobs.job, name="job"),
    path("jobs/<str:job_id>/confirm/", jobs.confirm, name="job_confirm"),
    path("jobs/<str:job_id>/continue/", jobs.proceed, name="job_continue"),
    path("jobs/<str:job_id>/cancel/", jobs.cancel, name="job_cancel"),
    path("settings/", settings.account, name="settings"),
    path("settings/users/", settings.user_list, name="users"),
    path("settings/users/add/", settings.add_user, name="user_add"),
    path("settings/users/<path:username>/edit/", settings.edit_user, name="user_edit"),
    path("settings/users/<path:username>/remove/", settings.remove_user, name="user_remove"),
    path("settings/keys/", settings.key_list, name="keys"),
    path("settings/keys/create/", settings.create_key, name="key_create"),
    path("settings/keys/<str:access_key_id>/revoke/", settings.revoke_key, name="key_revoke"),
    path("settings/audit/", settings.audit, name="audit"),
]
for _name in ("execution.urls", "approvals.urls", "retention", "idempotency"):
    try:
        urlpatterns += import_module(f"executions.views.{_name}").urlpatterns
    except ModuleNotFoundError as error:
        if not f"executions.views.{_name}".startswith(error.name or "?"):
            raise
