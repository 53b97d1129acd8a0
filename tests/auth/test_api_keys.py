from datetime import timedelta

import pytest

from executions.auth import api_keys
from executions.auth.principal import Principal
from executions.database import clock
from executions.errors import Conflict, Forbidden, Invalid
from executions.models import ApiKey, AuditEntry, Execution
from executions.models.job import Job, JobStatus
from executions.services import bulk
from tests.support.runs import ADMIN

pytestmark = pytest.mark.usefixtures("engine")


def test_both_credentials_name_the_same_principal_and_neither_is_stored():
    made = api_keys.create(ADMIN, " ci ", "approver", [" pay", "pay", ""], False, ["finance"])
    expected = Principal("key:ci", "approver", frozenset({"pay"}), False, frozenset({"finance"}))
    assert api_keys.authenticate(made.token) == expected
    assert api_keys.signing_key(made.access_key_id) == (expected, made.secret_access_key)
    stored = f"{list(ApiKey.objects.values())} {list(AuditEntry.objects.values())} {made!r}"
    assert made.token not in stored
    assert made.secret_access_key not in stored
    assert ApiKey.objects.get().last_used_at


@pytest.mark.parametrize("fate", ["expired", "revoked"])
def test_a_key_stops_working(engine, fate):
    made = api_keys.create(ADMIN, "ci", "viewer", expires_at=clock.now() + timedelta(days=1))
    successor = api_keys.create(ADMIN, "ci", "viewer")
    if fate == "expired":
        engine.advance(86401)
    else:
        api_keys.revoke(ADMIN, made.access_key_id)
        with pytest.raises(Conflict):
            api_keys.revoke(ADMIN, made.access_key_id)
    with pytest.raises(api_keys.Unauthenticated, match=fate):
        api_keys.authenticate(made.token)
    with pytest.raises(api_keys.Unauthenticated, match=fate):
        api_keys.signing_key(made.access_key_id)
    assert api_keys.authenticate(successor.token).name == "key:ci"


@pytest.mark.parametrize(
    "wrong", [{"name": ""}, {"name": "a\nb"}, {"role": "root"}, {"functions": []}, {"functions": ["a b"]}]
)
def test_a_bad_grant_is_refused(wrong):
    with pytest.raises(Invalid):
        api_keys.create(ADMIN, **{"name": "ci", "role": "viewer"} | wrong)
    assert not ApiKey.objects.exists()


@pytest.mark.parametrize("limit", [{"functions": frozenset({"pay"})}, {"sees_data": False}])
def test_a_limited_admin_cannot_make_a_key_to_lift_the_limit(limit):
    with pytest.raises(Forbidden):
        api_keys.create(Principal("limited", "admin", **limit), "ci", "admin")


def test_revoking_one_halts_its_jobs_and_not_those_of_its_namesake(engine):
    engine.function(lambda event, context: context.wait(60), name="nap")
    engine.start("nap")
    old, new = (api_keys.create(ADMIN, "deploys", "operator") for _ in range(2))
    jobs = [bulk.submit(api_keys.authenticate(key.token), "stop", Execution.objects.all()) for key in (old, new)]
    api_keys.revoke(ADMIN, old.access_key_id)
    assert [Job.objects.get(id=job.id).status for job in jobs] == [JobStatus.HALTED, JobStatus.RUNNING]
