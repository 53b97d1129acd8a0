"""What a host project does to its accounts and its sign-in, without telling us."""

import pytest
from django.contrib.auth.models import Group, User
from playwright.sync_api import expect

from executions.auth import api_keys, group_roles, user_access
from executions.models import Execution
from executions.models.job import Job
from executions.services.bulk import jobs
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


@pytest.fixture(autouse=True)
def host(settings, engine):
    del settings.DURABLE_PASSWORD_SIGN_IN


LOSSES = {
    "group": lambda user: user.groups.clear(),
    "deactivated": lambda user: User.objects.update(is_active=False),
    "deleted": lambda user: user.delete(),
}


@pytest.mark.parametrize("personal_key", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_bulk_job_halts_when_the_project_takes_its_owners_access_away(engine, loss, personal_key):
    engine.function(name="nap")(lambda event, context: context.wait_for_signal("never"))
    for _ in range(3):
        engine.start("nap")
    user = User.objects.create_user("theirs")
    user.groups.add(Group.objects.create(name="support"))
    group_roles.create(ADMIN, "django", "support", "admin")
    (who,) = user_access.of_user(user)
    if personal_key:
        who = api_keys.authenticate(api_keys.create(who, "mine", "operator", personal=True).token)
    jobs.submit(who, "stop", Execution.objects.all(), pace=jobs.Pace(rate=0.5))
    run_jobs(engine, 1)
    assert Job.objects.get().status == "RUNNING"
    LOSSES[loss](user)
    run_jobs(engine, 5)
    assert (Job.objects.get().status, Execution.objects.filter(status="STOPPED").count()) == ("HALTED", 1)


@pytest.mark.slow
def test_signing_out_leaves_the_page_when_the_projects_sign_in_is_on_another_site(settings, site, tab):
    elsewhere = site.replace("127.0.0.1", "localhost") + "/healthz"
    settings.LOGIN_URL, settings.ALLOWED_HOSTS = elsewhere, ["127.0.0.1", "localhost"]
    page = tab("/settings/")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="You have signed out")).to_be_visible()

    settings.LOGOUT_REDIRECT_URL = elsewhere
    page = tab("/settings/", allow=["404"])
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url(elsewhere)
