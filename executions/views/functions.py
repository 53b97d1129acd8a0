"""The functions, and what an operator can set on one."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions import conf, limits
from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.errors import Conflict, NotFound
from executions.formats import durations, numbers
from executions.models import RETRYABLE, Function, FunctionVersion
from executions.models.job import Job
from executions.queries import functions as queries
from executions.queries import statistics
from executions.services import actions, bulk
from executions.views import chart, function_map
from executions.views.base import done, page, render

# option: (label, unit, what it bounds)
_OPTIONS = {
    "timeout": ("Timeout", "second", "One invocation."),
    "execution_timeout": ("Execution timeout", "second", "The whole execution, waits included."),
    "retention_days": ("Retention", "day", "How long an ended execution is kept."),
}


@dataclass(frozen=True)
class Setting:
    option: str
    label: str
    unit: str
    meaning: str
    in_code: int
    override: int | None
    bounds: tuple[int, int]

    @property
    def length(self) -> timedelta:
        return timedelta(**{f"{self.unit}s": self.override or self.in_code})

    @property
    def length_in_code(self) -> timedelta:
        return timedelta(**{f"{self.unit}s": self.in_code})


def _settings(row: FunctionVersion) -> list[Setting]:
    return [
        Setting(option, *words, getattr(row, option), getattr(row.function, option), limits.CONFIGURATION[option])
        for option, words in _OPTIONS.items()
    ]


def _newest(who: Principal, name: str) -> FunctionVersion:
    found = queries.catalog([name] if who.covers(name) else [])
    if not found:
        raise NotFound(f"There is no function named {name[:140]!r}.")
    return found[name][0]


def _pause_state(paused_at: datetime | None) -> str:
    return paused_at.isoformat() if paused_at else ""


def _url(name: str) -> str:
    return reverse("durable:function", args=[name])


@page()
def functions(request: HttpRequest, who: Principal) -> HttpResponse:
    found = queries.in_use(who.functions, statistics.DEFAULT_PERIOD)
    return render(request, "executions/functions/functions.html", {"functions": found})


@page()
def function(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    newest, period = _newest(who, name), statistics.period_named(request.GET.get("period"))
    (use,) = queries.in_use([name], period)
    removable = [version.row.version for version in use.versions if version.removable]
    on_removable = lookup.executions(who).filter(function=name, version__in=removable)
    retryable = queries.count_by_version(on_removable.filter(status__in=RETRYABLE))
    context = {
        "name": name,
        "use": use,
        "arn": conf.function_arn(name),
        "versions": [(version, retryable.get((name, version.row.version), 0)) for version in use.versions],
        "retryable_statuses": ",".join(sorted(RETRYABLE)),
        "live_statuses": ",".join(queries.LIVE),
        "settings": _settings(newest),
        "chart": chart.outcomes([name], period),
        "held": bulk.held(name).count(),
        "map": function_map.context(use, request.GET.get("version", ""), period),
    }
    return render(request, "executions/functions/function.html", context)


@page(Permission.ADMINISTER)
def configure(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    settings = _settings(_newest(who, name))
    if request.method != "POST":
        return render(request, "executions/functions/configure.html", {"name": name, "settings": settings})
    overrides = {
        setting.option: durations.whole(request.POST.get(setting.option, ""), setting.label, setting.unit)
        for setting in settings
        # Only what the user changed, so that a form that was opened earlier does not undo a colleague's change.
        if request.POST.get(setting.option) not in (None, request.POST.get(f"shown_{setting.option}"))
    }
    if not overrides:
        return done(request, "Nothing was changed.", _url(name))
    actions.configure_function(who, name, overrides, request.POST.get("reason", ""))
    return done(request, "Saved. It applies to new executions.", _url(name))


@page(Permission.OPERATE)
def pause(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    _newest(who, name)
    if request.method != "POST":
        return render(request, "executions/functions/pause.html", {"name": name})
    bulk.pause_function(who, name, request.POST.get("reason", ""))
    return done(request, f"Paused {name}.", _url(name))


@page(Permission.OPERATE)
def resume(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    paused_at = _newest(who, name).function.paused_at
    if request.method != "POST":
        releasing = Job.objects.filter(function=name, releases_function=True, ended_at=None).first()
        rate = releasing.rate if releasing else bulk.ACTIONS["resume"].rate
        context = {"name": name, "held": bulk.held(name).count(), "rate": rate, "shown": _pause_state(paused_at)}
        return render(request, "executions/functions/resume.html", context)
    rate = numbers.parse(request.POST.get("rate", ""), "The rate")
    with sql.atomic():
        # A form that was opened to change the rate must not undo a pause that came since.
        paused_at = Function.objects.select_for_update().get(name=name).paused_at
        if paused_at and request.POST.get("shown", _pause_state(paused_at)) != _pause_state(paused_at):
            raise Conflict(f"{name} has been paused again since you opened this. Reload the page to see it.")
        if not paused_at and request.POST.get("shown"):
            raise Conflict(f"Someone has resumed {name} since you opened this. Reload the page to see at what rate.")
        job = bulk.resume_function(who, name, request.POST.get("reason", ""), rate=rate)
    message = f"Resumed {name}." if paused_at else "The rate is changed."
    return done(request, message, reverse("durable:job", args=[job.id]) if job.total else _url(name))
