"""The schedules whose input is about one person. Left alone, their next tick would bring that person's data back."""

from dataclasses import dataclass
from uuid import UUID

from executions.database import sql
from executions.engine.starting import search_fields
from executions.formats import payloads, search_values
from executions.models import AuditEntry, FunctionVersion
from executions.models.schedule import Schedule
from executions.retention import erase_reasons


@dataclass(frozen=True)
class ListedSchedule:
    id: UUID
    function: str
    cron: str


def find(field: str, value: str) -> tuple[list[ListedSchedule], list[ListedSchedule]]:
    """Those that an erase deletes, and those that it cannot, because code or a template declares them."""
    functions = {name for name, fields in FunctionVersion.objects.values_list("function", "search") if field in fields}
    erasable, declared = list[ListedSchedule](), list[ListedSchedule]()
    for schedule in Schedule.objects.filter(function__in=functions, input__isnull=False).order_by("id").iterator(100):
        values = search_fields.values_in(payloads.parse(schedule.input), field)
        if search_values.comparable(value) in map(search_values.comparable, values):
            (declared if schedule.declared else erasable).append(
                ListedSchedule(schedule.id, schedule.function, schedule.cron)
            )
    return erasable, declared


def erase(field: str, value: str) -> tuple[list[ListedSchedule], list[ListedSchedule]]:
    """`find`, and delete the first kind."""
    erasable, declared = find(field, value)
    for listed in erasable:
        with sql.atomic():
            for schedule in Schedule.objects.select_for_update().filter(id=listed.id):
                schedule.delete()
            about_it = AuditEntry.objects.filter(function=listed.function, action__endswith="_schedule")
            erase_reasons.remove_value(about_it, value)
    return erasable, declared
