"""Paging rows that may each hold megabytes. Sizes are read first, so that a page is cut before it is loaded."""

from collections.abc import Iterable

from executions import limits

PAGE_CHARS = 4 * limits.MB


def cut(sizes: Iterable[tuple[int, int]], most: int) -> tuple[list[int], bool]:
    """From the (key, size) of up to `most + 1` rows, the keys of one page and whether more follow.

    The first row is always taken, whatever its size.
    """
    keys: list[int] = []
    total = 0
    for key, size in sizes:
        total += size
        if len(keys) == most or (keys and total > PAGE_CHARS):
            return keys, True
        keys.append(key)
    return keys, False
