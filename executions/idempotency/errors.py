"""What a call of an `@idempotent` function can raise, besides the function's own errors."""

from executions.engine.starting.key_expressions import MissingKey

__all__ = ["KeyInProgress", "MissingKey", "PayloadMismatch", "ResultNotStored"]


class PayloadMismatch(ValueError):
    """The key is taken, by an event that differs in a field that `validate` names."""


class KeyInProgress(RuntimeError):
    """Another call is doing this key's work, and this one cannot wait for it. Try again later."""


class ResultNotStored(TypeError):
    """The work is done and will not run again, but its result cannot be stored or read back."""
