"""Telling an edited operation, which carries on, from one that has moved and would be given another's result."""

from executions.handlers.identity.origins import Origin
from executions.models import Operation

_Identity = tuple[str, str, str]  # sub-type, name and digest


class Shifts:
    """The differences that one replay has met between what was recorded and what the code asks for."""

    def __init__(self) -> None:
        # By what was recorded there, and by what was asked for there: a position where the two differ.
        self._left: dict[_Identity, tuple[Operation, Origin]] = {}
        self._taken: set[_Identity] = set()

    def find(self, recorded: Operation, asked: Origin) -> tuple[Operation, Origin] | None:
        """A position whose recorded code has moved elsewhere, and what is asked for there now."""
        was = recorded.option("digest")
        if not was or not asked.digests or was == asked.digest:
            return None
        before, now = (recorded.sub_type, recorded.name, was), (recorded.sub_type, recorded.name, asked.digest)
        self._left.setdefault(before, (recorded, asked))
        self._taken.add(now)
        if before in self._taken or _is_still_called(recorded, asked):
            return recorded, asked
        return self._left.get(now)


def _is_still_called(recorded: Operation, asked: Origin) -> bool:
    """An edit would have taken one of its call sites away."""
    own, call_sites = recorded.option("digest").partition(".")[0], recorded.option("call_sites")
    return bool(call_sites) and own not in asked.digests and asked.call_sites[own] >= call_sites
