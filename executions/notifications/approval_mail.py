"""Who gets e-mail about an approval."""

from functools import cache

from executions.auth import approvers
from executions.models import Callback
from executions.notifications import mail


class Recipients:
    """Reads each group's members once, so make a new one for each batch."""

    def __init__(self) -> None:
        self._members = cache(approvers.of_group)
        self.of = cache(self._addresses)

    def _addresses(self, function: str, group: str) -> list[str]:
        """Of those who may answer such an approval and read its title."""
        approval = Callback(function=function, group=group)
        allowed = [
            address
            for who, address in self._members(group)
            if who.may_answer(approval) and who.reads_approval(approval) and mail.is_address(address)
        ]
        return list({address.lower(): address for address in allowed}.values())  # two accounts may be one person's
