"""Sending an event to Sentry, and learning whether it arrived. The SDK itself drops what it cannot deliver."""

import logging
from functools import cache
from typing import Any

import sentry_sdk
from sentry_sdk.client import BaseClient
from sentry_sdk.transport import HttpTransport

logger = logging.getLogger(__name__)
_LONGEST_SECONDS = 150  # the SDK makes four tries of up to 30 s


class _WatchedTransport(HttpTransport):
    dropped_for = ""

    def on_dropped_event(self, reason: str) -> None:
        self.dropped_for = reason


def send(client: BaseClient, event: Any) -> bool:
    """False if Sentry is away. An event that it refuses, as for a rate limit, must not be sent again."""
    client = _watched(client)
    client.capture_event(event, scope=_scope())
    if (transport := client.transport) is None:  # a project may call init() without a DSN
        return True
    transport.flush(_LONGEST_SECONDS)
    if not isinstance(transport, _WatchedTransport) or not transport.dropped_for:
        return True
    reason, transport.dropped_for = transport.dropped_for, ""
    is_away = reason == "network" or reason.startswith("status_5")
    outcome = "It will be sent again" if is_away else "It is dropped"
    logger.warning("Sentry did not take the report of a failure (%s). %s.", reason, outcome)
    return not is_away


@cache
def _watched(client: BaseClient) -> BaseClient:
    """The same client with a transport that carries only our events. A project's own transport is left as it is."""
    if type(client.transport) is not HttpTransport:
        return client
    # Not copy.copy(), which would set up the client's profiler and integrations again.
    twin = object.__new__(type(client))
    vars(twin).update(vars(client), transport=_WatchedTransport(client.options | {"send_client_reports": False}))
    return twin


def _scope() -> sentry_sdk.Scope:
    """With the tags that a project has set, but not its breadcrumbs: those are this process's queries and log lines."""
    scope = sentry_sdk.Scope()
    scope.update_from_scope(sentry_sdk.get_global_scope())
    scope.update_from_scope(sentry_sdk.get_isolation_scope())
    scope.clear_breadcrumbs()
    return scope
