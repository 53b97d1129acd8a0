"""`context.logger`: lines are stored with the execution."""

import hashlib
import json
import logging
import time
import traceback
from collections import Counter
from collections.abc import Mapping
from functools import partialmethod
from typing import Any

from executions import limits
from executions.database import clock
from executions.database.rows import build
from executions.handlers import event_loop, step_connections, step_scope
from executions.handlers.sdk.state import DirectState
from executions.models import LogLine

_SDK_EXTRAS = {"executionArn", "parentId", "operationName", "operationId", "attempt"}
# A line after a quiet spell is written at once, so that the last words before a crash survive. A burst is batched.
_QUIET_SECONDS = 0.05


class StoredLogger:
    def __init__(self, state: DirectState) -> None:
        self._state = state
        self._said: Counter[str] = Counter()
        self._written_at = float("-inf")

    def _log(self, level: str, message: object, *arguments: object, extra: Mapping[str, Any] | None = None) -> None:
        session, extra, step = self._state.session, extra or {}, step_scope.current.get()
        if max(session.invocation.execution.log_lines, len(session.logs)) > limits.LOG_LINES:
            return
        text = _format(message, arguments, {name: value for name, value in extra.items() if name not in _SDK_EXTRAS})
        if level == "EXCEPTION":
            level, text = "ERROR", f"{text}\n{traceback.format_exc().rstrip()}"
        if len(text) > limits.LOG_LINE_CHARS:
            text = f"{text[: limits.LOG_LINE_CHARS]}… [cut at {limits.LOG_LINE_CHARS:,} characters]"
        place = str(extra.get("parentId", ""))
        values = {
            "execution_id": session.invocation.execution.id,
            "at": clock.estimate(),
            "level": level,
            "message": text,
            "operation_id": step.operation_id if step else place[:64],
            "attempt": step.attempt if step else None,
            "replay_key": None if step else self._replay_key(place, text),
        }
        session.logs.append(build(LogLine, values))
        after_quiet = time.monotonic() - self._written_at > _QUIET_SECONDS
        if after_quiet and not event_loop.is_running_here() and not step_connections.in_transaction():
            self._state.flush(force=True)
            self._written_at = time.monotonic()
        else:
            self._state.flush_soon()

    def _replay_key(self, place: str, text: str) -> str:
        """The SDK mutes a replay only up to the last recorded operation, so lines after that one come again."""
        context = self._state.session.contexts.get(place)
        said = f"{place}/{context.position if context else 0}/{text}"
        digest = hashlib.sha256(said.encode(errors="surrogatepass")).hexdigest()[:24]
        self._said[digest] += 1
        return f"{digest}{self._said[digest]:x}"

    debug = partialmethod(_log, "DEBUG")
    info = partialmethod(_log, "INFO")
    warning = partialmethod(_log, "WARNING")
    error = partialmethod(_log, "ERROR")
    exception = partialmethod(_log, "EXCEPTION")


def _format(message: object, arguments: tuple[Any, ...], extra: dict[str, Any]) -> str:
    """As `logging` would; a line that does not format is kept in parts rather than fail the step."""
    try:
        text = logging.LogRecord("", 0, "", 0, message, arguments, None).getMessage()
        return f"{text} {json.dumps(extra, default=str, ensure_ascii=False)}" if extra else text
    except (TypeError, ValueError, KeyError):
        return f"{message} {arguments!r} {extra or ''}".rstrip()
