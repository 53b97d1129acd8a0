"""Leaving out of an execution's errors what they quote from functions that the reader has no access to."""

import re
from functools import cached_property

from executions.auth.principal import Principal
from executions.errors import ErrorObject
from executions.models import Event, Execution
from executions.presenters import visibility

_QUOTED = re.compile(r"'([^'\s]+)'")


class HiddenInvokes:
    """A child's stack trace shows its code and steps, and the SDK copies it into every error that it causes.

    The child's result, error type and message stay: the reader's own handler was given those.
    """

    def __init__(self, who: Principal, execution: Execution) -> None:
        self._who, self._events = who, Event.objects.filter(execution=execution)

    def concealed(self, error: ErrorObject | None) -> ErrorObject | None:
        if not error or self._who.functions is None:
            return error
        error = error.copy()
        if error.get("StackTrace") and hash(str(error["StackTrace"])) in self._stack_traces:
            del error["StackTrace"]
        if message := error.get("ErrorMessage"):
            error["ErrorMessage"] = self._without_names(message)
        if lines := error.get("StackTrace"):  # its last line repeats the message
            error["StackTrace"] = [self._without_names(line) for line in lines]
        return error

    def _without_names(self, text: str) -> str:
        """An invoke that could not start names its function, in quotes."""
        return _QUOTED.sub(lambda name: "'…'" if name[1] in self._names else name[0], text)

    @cached_property
    def _invoked(self) -> set[tuple[str, str]]:
        """The operation id and function reference of each."""
        started = self._events.filter(type="ChainedInvokeStarted").only("operation_id", "details")
        invoked = {(event.operation_id, (event.details or {}).get("FunctionName") or "") for event in started}
        return {pair for pair in invoked if not visibility.covers(self._who, pair[1])}

    @cached_property
    def _names(self) -> set[str]:
        return {part for _, reference in self._invoked for part in (reference, *reference.split(":"))}

    @cached_property
    def _stack_traces(self) -> set[int]:
        """Only their hashes, since a map may have had thousands of children fail."""
        ids = {operation_id for operation_id, _ in self._invoked}
        ended = self._events.filter(type__startswith="ChainedInvoke", error__isnull=False)
        events = ended.only("operation_id", "error").iterator(50) if ids else ()
        return {hash(str(event.error.get("StackTrace"))) for event in events if event.operation_id in ids}
