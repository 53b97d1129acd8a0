"""Keeping an invocation from paying for the memory that earlier ones left in its sandbox.

Python seldom gives freed memory back, and a handler may leak. So what an invocation leaves behind does not count
towards the next one's limit, and a sandbox in which it has become much is replaced.
"""

import gc
import os

from executions import conf, limits
from executions.worker import usage

# However low the limit: a first invocation touches this much of what the fork server had loaded.
_ALWAYS_KEPT_BYTES = 32 * limits.MB


def limit_bytes() -> int:
    return conf.sandbox_memory_mb() * limits.MB


def is_too_much(left_over: int) -> bool:
    return left_over > max(limit_bytes() // 8, _ALWAYS_KEPT_BYTES)


class Gauge:
    """Made in a sandbox once its function is loaded."""

    def __init__(self) -> None:
        self._loaded, _ = usage.memory(os.getpid())

    def left_over(self) -> int:
        """How many bytes the sandbox has grown by."""
        if is_too_much(grown := self._growth()):
            gc.collect()  # cheaper than importing the function again
            grown = self._growth()
        return grown

    def _growth(self) -> int:
        return max(0, usage.memory(os.getpid())[0] - self._loaded)
