from importlib import import_module

from django.urls import URLPattern, URLResolver, path

from executions.views import accounts, overview

urlpatterns: list[URLPattern | URLResolver] = [
    path("", overview.overview, name="overview"),
    path("accounts/login/", accounts.sign_in, name="login"),
    path("accounts/logout/", accounts.sign_out, name="logout"),
    path("executions/", overview.overview, name="executions"),
    path("start/", overview.overview, name="start"),
    path("functions/", overview.overview, name="functions"),
    path("functions/<str:name>/", overview.overview, name="function"),
    path("jobs/", overview.overview, name="jobs"),
    path("jobs/<str:job_id>/", overview.overview, name="job"),
    path("settings/", overview.overview, name="settings"),
]
for _name in ("execution.urls", "approvals.urls", "retention", "idempotency"):
    try:
        urlpatterns += import_module(f"executions.views.{_name}").urlpatterns
    except ModuleNotFoundError as error:
        if not f"executions.views.{_name}".startswith(error.name or "?"):
            raise
