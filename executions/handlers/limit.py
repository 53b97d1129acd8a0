"""`Limit`, as users declare it. Importing it starts neither Django nor the SDK."""

import copy
from datetime import timedelta
from uuid import UUID

from executions import limits
from executions.formats import bounds
from executions.formats.bounds import Bounds

# What this process has declared, so that a worker can publish its limits before any step uses them.
declared: set[tuple[str, Bounds]] = set()


class Limit:
    """Holds the steps that name it, in all functions and on all workers, to a rate, a concurrency or both.

    At most `rate` attempts begin in any `per` seconds, and at most `concurrency` run at once.
    """

    def __init__(
        self, name: str, *, rate: int | None = None, per: float | timedelta = 1, concurrency: int | None = None
    ) -> None:
        if not isinstance(name, str) or not bounds.NAME.fullmatch(name):
            raise ValueError(
                f"A limit's name is up to {limits.LIMIT_NAME_CHARS} letters, digits, dots, - and _, and begins with a "
                f"letter or digit; {name!r:.80} is not. To give each tenant its own share, use for_key."
            )
        if rate is None and concurrency is None:
            raise ValueError(f"Limit {name!r} needs a rate, a concurrency or both.")
        seconds = per.total_seconds() if isinstance(per, timedelta) else per
        for option, value in {"rate": rate, "per": seconds, "concurrency": concurrency}.items():
            if (value is not None or option == "per") and (problem := bounds.problem(option, value)):
                raise ValueError(f"Limit {name!r}: {problem}.")
        self.name, self.bounds, self.key = name, Bounds(rate, seconds, concurrency), ""
        declared.add((name, self.bounds))

    def for_key(self, key: str | int | UUID) -> "Limit":
        """This limit for one tenant, account or host. Each key has the whole rate and concurrency to itself."""
        if isinstance(key, bool) or not isinstance(key, str | int | UUID):
            raise TypeError(f"The key of limit {self.name!r} must be text, a whole number or a UUID, not {type(key)}.")
        if not 0 < len(text := str(key)) <= limits.LIMIT_KEY_CHARS:
            raise ValueError(f"The key of limit {self.name!r} must have from 1 to {limits.LIMIT_KEY_CHARS} characters.")
        share = copy.copy(self)
        share.key = text
        return share

    def __repr__(self) -> str:
        return f"<Limit {self.name}: {self.bounds}>"
