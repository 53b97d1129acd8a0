"""A client for the admin API. It needs no Django settings and no database: only the address and an API key's token."""

import json
import os
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from datetime import datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from uuid import UUID

from executions.formats import payloads, typed_json

Record = dict[str, Any]
Reference = Mapping[str, Any] | UUID | str  # a record, or its id
_LONG_POLL_SECONDS = 25  # within what proxies usually allow
_OUTAGE_SECONDS = 60


class ApiError(Exception):
    """A refusal. `code` is its kind, such as NameTaken or CallbackClosed. `status` is None if there was no reply."""

    def __init__(self, detail: str, status: int | None = None, code: str = "Unreachable") -> None:
        super().__init__(detail)
        self.status, self.code = status, code

    @property
    def may_pass(self) -> bool:
        """The server is away or busy, so the same request may succeed later."""
        return self.status in (None, 429, 502, 503, 504)


class ExecutionFailed(Exception):
    """It ended as FAILED, TIMED_OUT or STOPPED. `execution` is its record."""

    def __init__(self, execution: Record) -> None:
        super().__init__(execution)
        self.execution = execution

    def __str__(self) -> str:
        return f"{self.execution['function']} ended as {self.execution['status']}: {self.execution['explanation']}"


class Client:
    """Methods return the API's JSON as dictionaries. Their keyword options are the fields of the route's body."""

    ApiError, ExecutionFailed = ApiError, ExecutionFailed

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 30) -> None:
        """The defaults are DURABLE_URL and DURABLE_TOKEN. `timeout` is how long a request may take."""
        url = (url or os.environ.get("DURABLE_URL") or "http://127.0.0.1:8000").strip()
        self._token = (token or os.environ.get("DURABLE_TOKEN", "")).strip()
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError(f"The address must start with http:// or https://, not {url!r}.")
        if not self._token:
            raise ValueError("Give a token, or set DURABLE_TOKEN. `durable-admin create_key` makes one.")
        self.url, self.timeout = url.rstrip("/").removesuffix("/api/v1"), timeout

    def start(self, function: str, input: Any = payloads.ABSENT, **options: Any) -> Record:
        """With `name=`, calling again starts nothing new, so it is safe to repeat after an error."""
        body = {"input": input, "decimals": _decimals(input), **options}
        return self.request("POST", f"/functions/{_part(function)}/executions", body)

    def run(self, function: str, input: Any = payloads.ABSENT, *, timeout: float | None = None, **options: Any) -> Any:
        """`start`, then `result`."""
        return self.result(self.start(function, input, **options), timeout)

    def get(self, execution: Reference, *, name: str | None = None) -> Record:
        """By id or, as in `get("renew", name="sub-42")`, by function and name."""
        if name is not None:
            return self.request("GET", f"/functions/{_part(execution)}/executions/{_part(name)}")
        return self.request("GET", f"/executions/{_part(execution)}")

    def wait(self, execution: Reference, timeout: float | None = None, *, name: str | None = None) -> Record:
        """The execution, or the last that it continued as, once it has ended.

        It rides out a restart of the server, and raises TimeoutError.
        """
        execution = execution if name is None else self.get(execution, name=name)
        if isinstance(execution, Mapping) and execution.get("gone"):
            return dict(execution)
        began = answered = time.monotonic()
        while True:
            left = _LONG_POLL_SECONDS if timeout is None else began + timeout - time.monotonic()
            poll = round(min(max(left, 0), _LONG_POLL_SECONDS), 3)
            try:
                record = self.request("GET", f"/executions/{_part(execution)}", wait=poll)
            except ApiError as error:
                if error.status == 429:  # the server is well, and has too many callers waiting
                    answered = time.monotonic()
                if not error.may_pass or left <= 0 or time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise
                time.sleep(min(0.5, left))
                continue
            answered = time.monotonic()
            if successor := record.get("continued_as"):
                execution = successor
                continue
            if record["ended_at"]:
                return record
            if timeout is not None and answered >= began + timeout:
                raise TimeoutError(f"Execution {record['id']} is still {record['status']}. {record['explanation']}")

    def result(self, execution: Reference, timeout: float | None = None, *, name: str | None = None) -> Any:
        """What the handler returned; None for a duplicate whose result has passed retention."""
        record = self.wait(execution, timeout, name=name)
        if record["gone"]:
            return None
        if record["status"] != "SUCCEEDED":
            raise ExecutionFailed(record)
        if record["redacted"]:
            raise ApiError("The execution succeeded, but this API key may not see its result.", 403, "Forbidden")
        return record["result"]

    def executions(self, **filters: Any) -> Iterator[Record]:
        return self.items("/executions", **filters)

    def operations(self, execution: Reference) -> Iterator[Record]:
        return self.items(f"/executions/{_part(execution)}/operations")

    def signal(
        self,
        execution: Reference,
        signal: str,
        data: Any = payloads.ABSENT,
        *,
        where: str | None = None,
        name: str | None = None,
        start: Any = payloads.ABSENT,
        id: str | int | UUID | None = None,
        reason: str = "",
    ) -> list[Record]:
        """To an execution or, with `name` or `where`, to those of a function. Returns those that it reached."""
        payloads.serialize_signal(data)
        body = {"signal": signal, "data": data, "id": None if id is None else str(id), "reason": reason}
        if where is None and name is None and start is payloads.ABSENT:
            return self.request("POST", f"/executions/{_part(execution)}/signals", body)["executions"]
        body |= {"where": where, "name": name, "start": start, "decimals": _decimals(start)}
        return self.request("POST", f"/functions/{_part(execution)}/signals", body)["executions"]

    def cancel(self, execution: Reference, reason: str = "", *, name: str | None = None, **options: Any) -> Record:
        """Let running steps finish, run the undos, and end it as STOPPED."""
        return self._end(execution, name, "cancel", reason, options)

    def stop(self, execution: Reference, reason: str = "", *, name: str | None = None, **options: Any) -> Record:
        return self._end(execution, name, "stop", reason, options)

    def set_priority(self, execution: Reference, priority: int, reason: str = "") -> Record:
        return self._control(execution, "priority", reason, {"priority": priority})

    def retry(self, execution: Reference, reason: str = "", **options: Any) -> Record:
        return self._control(execution, "retry", reason, options)

    def pause(self, execution: Reference, reason: str = "", **options: Any) -> Record:
        return self._control(execution, "pause", reason, options)

    def resume(self, execution: Reference, reason: str = "") -> Record:
        return self._control(execution, "resume", reason, {})

    def wake(self, execution: Reference, reason: str = "", **options: Any) -> Record:
        return self._control(execution, "wake", reason, options)

    def delete(self, execution: Reference, reason: str = "") -> None:
        self.request("DELETE", f"/executions/{_part(execution)}", reason=reason)

    def function_map(self, function: str, **options: Any) -> Record:
        """Where the function's executions are. The options are `period` and `version`."""
        return self.request("GET", f"/functions/{_part(function)}/map", **options)

    def callbacks(self, execution: Reference | None = None, **filters: Any) -> Iterator[Record]:
        """The waiting ones, most urgent first."""
        return self.items("/callbacks", execution=execution and _part(execution), **filters)

    def succeed(self, callback: Reference, result: Any = payloads.ABSENT, comment: str = "") -> Record:
        """The handler gets the result's JSON text. For an approval, it is the form's values."""
        return self.request("POST", f"/callbacks/{_part(callback)}/succeed", {"result": result, "comment": comment})

    def fail(self, callback: Reference, message: str | BaseException = "", type: str = "Rejected") -> Record:
        """An exception gives both the message and the type."""
        error = {
            "type": message.__class__.__name__ if isinstance(message, BaseException) else type,
            "message": str(message),
        }
        return self.request("POST", f"/callbacks/{_part(callback)}/fail", {"error": error})

    def heartbeat(self, callback: Reference) -> Record:
        return self.request("POST", f"/callbacks/{_part(callback)}/heartbeat")

    def schedules(self, **filters: Any) -> Iterator[Record]:
        return self.items("/schedules", **filters)

    def create_schedule(self, function: str, cron: str, **options: Any) -> Record:
        return self.request("POST", "/schedules", {"function": function, "cron": cron, **options})

    def update_schedule(self, schedule: Reference, **changes: Any) -> Record:
        return self.request("PATCH", f"/schedules/{_part(schedule)}", changes)

    def delete_schedule(self, schedule: Reference, reason: str = "") -> None:
        self.request("DELETE", f"/schedules/{_part(schedule)}", reason=reason)

    def pause_schedule(self, schedule: Reference, reason: str = "") -> Record:
        return self.request("POST", f"/schedules/{_part(schedule)}/pause", {"reason": reason})

    def resume_schedule(self, schedule: Reference, reason: str = "") -> Record:
        return self.request("POST", f"/schedules/{_part(schedule)}/resume", {"reason": reason})

    def run_schedule(self, schedule: Reference, reason: str = "") -> Record:
        return self.request("POST", f"/schedules/{_part(schedule)}/run", {"reason": reason})

    def backfill(self, schedule: Reference, since: datetime | str, until: datetime | str, **options: Any) -> Record:
        body = {"since": since, "until": until, **options}
        return self.request("POST", f"/schedules/{_part(schedule)}/backfill", body)

    def limits(self) -> Iterator[Record]:
        """The limits on steps, with their use."""
        return self.items("/limits")

    def change_limit(self, name: str, reason: str = "", **bounds: float | None) -> Record:
        """`bounds` are any of rate, per and concurrency. None goes back to the code's value."""
        return self.request("PATCH", f"/limits/{_part(name)}", {"reason": reason, **bounds})

    def destinations(self) -> Iterator[Record]:
        """Where alerts go."""
        return self.items("/destinations")

    def deliveries(self, destination: str) -> Iterator[Record]:
        """What waits for a destination and what was sent to it lately, newest first."""
        return self.items(f"/destinations/{_part(destination)}/deliveries")

    def test_destination(self, destination: str, reason: str = "", *, to: str | None = None) -> list[Record]:
        """Queue a test. Only "approvers" takes an address."""
        body = {"reason": reason, "to": to}
        return self.request("POST", f"/destinations/{_part(destination)}/test", body)["deliveries"]

    def audit_retention(self) -> int | None:
        """For how many days audit entries are kept; None if for ever."""
        return self.request("GET", "/audit/retention")["days"]

    def change_audit_retention(self, days: int | None, reason: str = "", *, dry_run: bool = False) -> Record:
        return self.request("PATCH", "/audit/retention", {"days": days, "reason": reason, "dry_run": dry_run})

    def group_roles(self) -> Iterator[Record]:
        return self.items("/group-roles")

    def give_group_role(self, source: str, name: str, role: str, **options: Any) -> Record:
        """`source` is "provider" or "django"."""
        return self.request("POST", "/group-roles", {"source": source, "name": name, "role": role, **options})

    def remove_group_role(self, id: int, reason: str = "") -> None:
        self.request("DELETE", f"/group-roles/{id}", reason=reason)

    def items(self, path: str, **query: Any) -> Iterator[Record]:
        """Every item of a list, fetching pages as they are needed."""
        while True:
            page = self.request("GET", path, **query)
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def request(self, method: str, path: str, body: Mapping[str, Any] | None = None, **query: Any) -> Any:
        """Any route, by its path under /api/v1."""
        given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        members = {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in (body or {}).items()
            if value is not payloads.ABSENT
        }
        text = payloads.dump(members, default=typed_json.as_input)
        data = None if method == "GET" else text.encode(errors="backslashreplace")
        content = self._send(method, f"/api/v1{path}?{given}".removesuffix("?"), data, query.get("wait", 0))
        return self._decode(content) if content else None

    def _send(self, method: str, target: str, data: bytes | None, wait: float) -> bytes:
        request = urllib.request.Request(self.url + target, data, _trace_headers(), method=method)
        request.add_header("Content-Type", "application/json")
        # A redirect must not take the token elsewhere.
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=self.timeout + wait) as reply:
                if reply.status != 204 and reply.headers.get_content_type() != "application/json":
                    raise ApiError(f"{reply.url} did not answer with JSON.", reply.status, "UnexpectedReply")
                return reply.read()
        except HTTPError as error:
            raise _refusal(error) from None
        except (OSError, HTTPException) as error:
            raise ApiError(f"No answer from {self.url}: {getattr(error, 'reason', error)}") from error

    def _decode(self, content: bytes) -> Any:
        return json.loads(content)

    def _control(self, execution: Reference, action: str, reason: str, options: Record) -> Record:
        return self.request("POST", f"/executions/{_part(execution)}/{action}", {"reason": reason, **options})

    def _end(self, execution: Reference, name: str | None, action: str, reason: str, options: Record) -> Record:
        """End the execution or, if it has continued as new, the one that carries on its work."""
        execution = execution if name is None else self.get(execution, name=name)
        while True:
            try:
                return self._control(execution, action, reason, options)
            except ApiError as error:
                if error.status != 409 or not (execution := self.get(execution).get("continued_as", "")):
                    raise


def _trace_headers() -> dict[str, str]:
    """For a request to Durable Admin, from a program that may be tracing. Its baggage is none of our business."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def _decimals(input: Any) -> Any:
    """In JSON a Decimal is a number like any other, so the server is told where they are."""
    return typed_json.decimal_places(input) or payloads.ABSENT


def _part(reference: Reference) -> str:
    return quote(str(reference["id"] if isinstance(reference, Mapping) else reference), safe="")


def _refusal(error: HTTPError) -> ApiError:
    with error:
        if error.headers.get_content_type() != "application/problem+json":
            return ApiError(f"{error.url} answered {error.code} {error.reason}.", error.code, "UnexpectedReply")
        problem = json.load(error)
    return ApiError(problem["detail"], error.code, problem["code"])
