"""Taking a new execution's concurrency key from its input."""

import hashlib
from typing import Any

from executions.engine.flow import holding
from executions.engine.starting import key_expressions
from executions.engine.state import Change
from executions.errors import Invalid
from executions.models import Execution, FunctionVersion, encryption

_SHOWN_CHARS = 200


def assign(change: Change, version: FunctionVersion, event: Any, predecessor: Execution | None = None) -> None:
    """Give a new execution its concurrency key. It takes over its predecessor's slot, unless its input has another."""
    execution = change.execution
    inherited = predecessor if predecessor and predecessor.concurrency_digest else None
    try:
        execution.concurrency_key, execution.concurrency_digest = _key(version, event)
    except Invalid:
        if not inherited:
            raise
        execution.concurrency_key = inherited.concurrency_key
        execution.concurrency_digest = inherited.concurrency_digest
    takes_over = inherited and inherited.concurrency_digest == execution.concurrency_digest
    if not takes_over and not execution.start_at:
        holding.queue(change, change.now)


def _key(version: FunctionVersion, event: Any) -> tuple[str, str]:
    """As it is shown, and its digest. As in a search field, 42, "42" and " 42 " are the same."""
    try:
        key = key_expressions.extract(version.concurrency_key, event)
    except key_expressions.MissingKey:
        raise Invalid(
            f"The input has no concurrency key: {version.concurrency_key!r}, or a part of it, is missing, null or "
            f"empty. The function {version.function_id!r} needs it to apply its max_per_key."
        ) from None
    text = key.readable.strip()
    identity = text if len(key.readable) <= _SHOWN_CHARS else key.digest
    return text[:_SHOWN_CHARS], encryption.keyed(digest(version.function_id, identity))


def digest(function: str, text: str) -> str:
    return hashlib.sha256(f"{function}:{text}".encode(errors="surrogatepass")).hexdigest()[:32]
