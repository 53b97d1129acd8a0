"""A host project's own web server, which loads no function as it starts."""

import pytest

from executions.models import Execution
from tests.support.lambda_api import lambda_client, new_key, refusal

FLOWS = """
from durable_admin import durable_function

@durable_function
def ship(event, context): ...

@durable_function
def bill(event, context): ...
"""


@pytest.fixture
def flows(engine, settings, tmp_path):
    settings.DURABLE_FUNCTIONS = [str(tmp_path / "flows.py")]
    return tmp_path / "flows.py"


def test_both_apis_know_the_functions_in_the_settings(flows, client):
    flows.write_text(FLOWS)
    headers = {"Authorization": f"Bearer {new_key().token}"}
    for name, status in (("ship", 201), ("shipp", 404)):
        reply = client.post(f"/api/v1/functions/{name}/executions", "{}", "application/json", headers=headers)
        assert reply.status_code == status
    assert lambda_client().invoke(FunctionName="bill", InvocationType="Event")["StatusCode"] == 202
    assert sorted(Execution.objects.values_list("function", flat=True)) == ["bill", "ship"]


def test_code_that_does_not_load_is_shown_in_the_log_and_not_to_the_caller(flows, caplog):
    flows.write_text("raise RuntimeError('the password is wrong')")
    refused = refusal(lambda_client().invoke, FunctionName="ship", InvocationType="Event")
    assert (refused[1], "password" in str(refused), "password" in caplog.text) == (404, False, True)
