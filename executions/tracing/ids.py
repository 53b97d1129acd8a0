"""An execution's place in a trace, and the ids of its spans."""

import hashlib
from typing import NamedTuple
from uuid import UUID

SAMPLED = 1  # among W3C's trace flags


class TraceContext(NamedTuple):
    """What `Execution.trace_context` holds."""

    trace_id: int
    parent_id: int  # of the span above the execution's; 0 if the execution began the trace
    flags: int
    state: str = ""  # W3C's tracestate

    @classmethod
    def parse(cls, stored: str) -> "TraceContext":
        trace_id, parent_id, flags, state = stored.split("-", 3)
        return cls(int(trace_id, 16), int(parent_id, 16), int(flags, 16), state)

    def __str__(self) -> str:
        return f"{self.trace_id:032x}-{self.parent_id:016x}-{self.flags:02x}-{self.state}"

    @property
    def sampled(self) -> bool:
        return bool(self.flags & SAMPLED)

    def headers(self, span_id: int) -> dict[str, str]:
        """For a request that is made under this span."""
        traceparent = {"traceparent": f"00-{self.trace_id:032x}-{span_id:016x}-{self.flags:02x}"}
        return traceparent | ({"tracestate": self.state} if self.state else {})


def trace_id(stored: str | None) -> str | None:
    return f"{TraceContext.parse(stored).trace_id:032x}" if stored else None


def of_execution(execution_id: UUID, retries: int) -> int:
    """A span cannot be reopened, so an operator's retry has a new one, as has each operation that it carries on."""
    return _span_id(execution_id, "execution", retries)


def of_operation(execution_id: UUID, retries: int, operation_id: str) -> int:
    return _span_id(execution_id, "operation", retries, operation_id)


def of_invocation(execution_id: UUID, invocation: int) -> int:
    return _span_id(execution_id, "invocation", invocation)


def of_attempt(execution_id: UUID, invocation: int, step_id: str, attempt: int) -> int:
    """The invocation is part of it because an attempt that a crash interrupted runs again under the same number."""
    return _span_id(execution_id, "attempt", invocation, attempt, step_id)


def _span_id(*parts: object) -> int:
    digest = hashlib.sha256("/".join(map(str, parts)).encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) or 1  # 0 is no valid id
