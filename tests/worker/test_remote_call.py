"""A plain remote function is called again only if it cannot have begun."""

import pytest

from tests.lambda_api.test_remote import remote  # noqa: F401


@pytest.mark.parametrize(("status", "ending", "calls"), [(503, "SUCCEEDED", 2), (502, "FAILED", 1), (504, "FAILED", 1)])
def test_a_gateways_error_is_retried_only_if_it_turned_the_call_away(engine, remote, status, ending, calls):  # noqa: F811
    answers = [(200, {}, "1"), (status, {}, "trouble")]
    host = remote(lambda event: answers.pop(), durable=False)
    assert (engine.complete("remote").status, len(host.requests)) == (ending, calls)
