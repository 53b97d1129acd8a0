"""What `wait_for_signal` returns. Users import it, so it must load without Django."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Signal:
    name: str
    data: Any = None  # plain JSON
    id: str | None = None  # the one that its sender gave it
