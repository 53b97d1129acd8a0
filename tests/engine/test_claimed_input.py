"""A claim brings a short input with it, and the invocation reads a long one for itself."""

import json

import pytest

from executions.database import sql
from executions.engine import store
from executions.engine.starting.start import start


@pytest.mark.parametrize("text", ["short", 'Zoë \x00 \uffff \\ " {NULL}', "long" * 2000], ids=len)
def test_a_claim_gives_the_same_input_and_details_as_the_history(engine, text):
    engine.function(lambda event, context: event, name="echo")
    start("echo", json.dumps(text, ensure_ascii=False), tenant_id="acme")
    claimed = engine.claim()

    brought, stored = store.first_event_of_claim(claimed), store.first_event(claimed)

    assert (claimed.stored_first_event is not None) == (sql.is_postgres() and len(text) < 100)
    assert json.loads(brought.payload) == text
    assert (brought.payload, brought.details) == (stored.payload, stored.details)
    assert brought.details["tenant_id"] == "acme"
