"""Who gets e-mail about an approval."""

from collections.abc import Iterator
from functools import cache

from executions.auth import approvers
from executions.models import Callback
from executions.notifications import mail


class Recipients:
    """Reads each group's members once, so make a new one for each batch."""

    def __init__(self) -> None:
        self._members = cache(approvers.of_group)

    def of(self, callback: Callback) -> list[str]:
        """The addresses of those who may answer it and read its title."""
        # By the lower case, since two accounts may be one person's.
        return list({address.lower(): address for address in self._addresses(callback)}.values())

    def _addresses(self, callback: Callback) -> Iterator[str]:
        for who, address in self._members(callback.group):
            if who.may_answer(callback) and who.reads_approval(callback) and mail.is_address(address):
                yield address
