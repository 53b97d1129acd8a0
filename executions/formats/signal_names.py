"""A signal's name and id, read the same way from a sender, a handler's wait and `cancel_on`."""

from uuid import UUID

from executions import limits


def checked(name: object) -> str:
    if not isinstance(name, str):
        raise ValueError(f"A signal's name must be text, not {type(name).__name__}.")
    return _trimmed(name, "name", limits.SIGNAL_NAME_CHARS)


def checked_id(signal_id: object) -> str:
    """42 and "42" are the same id."""
    if isinstance(signal_id, bool) or not isinstance(signal_id, str | int | UUID):
        raise ValueError(f"A signal's id must be text or a whole number, not {type(signal_id).__name__}.")
    return _trimmed(str(signal_id), "id", limits.SIGNAL_ID_CHARS)


def _trimmed(text: str, what: str, longest: int) -> str:
    text = text.lstrip("\ufeff").strip()
    if not 1 <= len(text) <= longest:
        raise ValueError(f"A signal's {what} must have 1 to {longest} characters, and this one has {len(text):,}.")
    if not text.isprintable():
        raise ValueError(f"The signal's {what} {text[:80]!r} holds a line break or another invisible character.")
    return text
