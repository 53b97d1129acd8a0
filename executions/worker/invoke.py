"""Running one claimed invocation in this process, from loading its state to writing how it ended."""

import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from executions import invoking
from executions.database.connections import EngineConnections
from executions.engine import store
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.ending import Outcome
from executions.errors import Invalid, NotFound, StaleToken
from executions.functions.remote import Remote
from executions.handlers import Handler, step_connections
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import convert, driver, limited_steps
from executions.handlers.sdk.session import Session
from executions.models import Execution
from executions.tracing import scopes
from executions.worker import remote_call


def run(
    claimed: Execution,
    handler: Handler,
    database: EngineConnections,
    draining: Callable[[], bool],
    on_return: Callable[[], None] = lambda: None,
) -> None:
    """`on_return` is called when the handler has returned, before the invocation's end is written."""
    # Either error means that the execution is no longer this invocation's to write to.
    with invoking.scope(claimed.id), scopes.invocation(claimed), suppress(StaleToken, NotFound):
        if isinstance(handler, Remote):
            remote_call.run(claimed, handler, database)
            return
        invocation, started = database.retry_on_outage(
            lambda: (Invocation(claimed), store.first_event_of_claim(claimed))
        )
        context = LambdaContext(claimed, started)
        if claimed.durable:
            session = Session(invocation, handler, database.retry_on_outage, draining)
            outcome = driver.drive(handler, session, started.payload, context)
            report = session.report(session.unsent)
        else:
            outcome, report = _call_plain(handler, started.payload, context), Report()
        on_return()
        try:
            database.retry_on_outage(lambda: invocation.finish(outcome, report))
        except StaleToken:
            raise
        except Invalid as refusal:
            failed = Outcome("FAILED", error=refusal.as_error())
            database.retry_on_outage(lambda: invocation.finish(failed, Report(logs=report.logs)))
        if claimed.durable:
            limited_steps.after_invocation(session)


def _call_plain(handler: Handler, input: str | None, context: Any) -> Outcome:
    try:
        return Outcome("SUCCEEDED", json.dumps(handler(json.loads(input or "{}"), context), default=_marshal))
    except (Exception, SystemExit) as error:
        return Outcome("FAILED", error=convert.error_object(error))
    finally:
        step_connections.release()
        step_connections.release_other_threads()


def _marshal(value: Any) -> float:
    """Lambda's runtime takes a Decimal, which DynamoDB's client returns for every number."""
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"The result cannot be written as JSON: it holds a {type(value).__name__}.")
