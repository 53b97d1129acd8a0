"""The names of operations on a function's map outlive their executions, so an erase must reach them too."""

from collections.abc import Callable

from executions.engine import sql
from executions.models import Installation
from executions.models.tally import OutlineTally


def rewrite(functions: set[str], without_the_value: Callable[[str], str]) -> None:
    with sql.atomic():
        list(Installation.objects.select_for_update())  # as the scheduler does before it adds to an outline
        for tally in OutlineTally.objects.filter(function__in=functions).iterator(50):
            places = tally.outline["places"].values()
            if naming_it := [place for place in places if without_the_value(place["label"]) != place["label"]]:
                for place in naming_it:
                    place["label"] = without_the_value(place["label"])
                tally.save(update_fields=["outline"])
