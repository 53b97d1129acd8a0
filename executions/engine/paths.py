"""Program order.

An operation's path lists its position at each level, such as `/3/~9f2c/1`: the first operation of one branch of the
third operation. A number is a position in a sequence; `~` marks a branch of a map or parallel, and branches have no
order among themselves. Contexts that leave no row (FLAT maps) still have their segment.
"""

from collections.abc import Iterable, Iterator


def branch_segment(operation_id: str) -> str:
    return f"~{operation_id[:16]}"


def branch(path: str) -> str:
    """The sequence that this path is in."""
    return path.rpartition("/")[0]


def branches_around(path: str) -> Iterator[str]:
    """The paths of the map items and parallel branches that this path is inside."""
    while "~" in (path := branch(path)):
        if path.rpartition("/")[2].startswith("~"):
            yield path


def positions(path: str) -> Iterator[tuple[str, int]]:
    """(sequence, position) of this path and of each ancestor that is part of a sequence."""
    while path:
        path, _, segment = path.rpartition("/")
        if segment[0] != "~":
            yield path, int(segment)


def within(path: str, ancestor: str) -> bool:
    return path == ancestor or path.startswith(ancestor + "/")


def after(path: str, other: str) -> bool:
    """Whether `path` comes after `other`, or after one of its ancestors."""
    places = dict(positions(other))
    return any(position > places.get(sequence, position) for sequence, position in positions(path))


class Frontier:
    """The furthest position reached in every sequence."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._furthest: dict[str, int] = {}
        for path in paths:
            for sequence, position in positions(path):
                self._furthest[sequence] = max(position, self._furthest.get(sequence, 0))

    def holds(self, path: str) -> bool:
        """Whether nothing comes after this path or after any of its ancestors."""
        return all(position >= self._furthest.get(sequence, 0) for sequence, position in positions(path))
