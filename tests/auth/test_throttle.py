import pytest

from executions.auth import throttle
from executions.models.sign_in import SignInAttempt

pytestmark = pytest.mark.usefixtures("engine")


def fail(times, username="admin", address="127.0.0.2"):
    for number in range(times):
        throttle.attempt(username.format(number), address.format(number))


def test_five_failures_block_that_address_for_a_while_but_not_the_owner(engine):
    fail(5)
    with pytest.raises(throttle.Throttled, match="15 min"):
        fail(1, " ADMIN")
    fail(1, address="127.0.0.3")
    engine.advance(15 * 60 + 1)
    fail(1)
    assert SignInAttempt.objects.count() == 1


def test_a_success_clears_the_count():
    fail(5)
    throttle.succeeded("admin", "127.0.0.2")
    fail(5)
    assert SignInAttempt.objects.count() == 5


def test_many_addresses_cannot_guess_one_password():
    fail(throttle.PER_ACCOUNT, address="127.0.1.{}")
    with pytest.raises(throttle.Throttled):
        fail(1)


def test_one_address_cannot_try_every_account():
    fail(throttle.PER_ADDRESS, "user-{}")
    with pytest.raises(throttle.Throttled):
        fail(1)
