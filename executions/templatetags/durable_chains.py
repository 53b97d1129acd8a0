from uuid import UUID

from django import template

from executions.database import clock
from executions.engine.signaling import chains
from executions.models import Execution

register = template.Library()


@register.simple_tag
def chain_links(execution: Execution) -> list[tuple[str, UUID]]:
    """The other executions of its chain that are worth a link, less those that have been purged."""
    wanted = {
        execution.chain_id: "First",
        chains.latest(execution).id: "Latest",
        execution.continued_from: "Previous",
        execution.continued_as: "Next",
    }
    rows = Execution.objects.retained(clock.now()).filter(id__in=wanted).exclude(id=execution.id)
    return [(wanted[found], found) for found in rows.order_by("chain_position").values_list("id", flat=True)]
