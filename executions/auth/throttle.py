"""Slowing down password guessing. The counts are in the database, so they hold across web servers and restarts."""

import math
import unicodedata
from datetime import timedelta

from django.utils.crypto import salted_hmac

from executions.database import clock
from executions.errors import Refused
from executions.models.sign_in import SignInAttempt

WINDOW = timedelta(minutes=15)
# The first is the lowest, so that a stranger's guesses do not lock the owner out.
PER_ACCOUNT_AND_ADDRESS = 5
PER_ACCOUNT = 50
PER_ADDRESS = 100


class Throttled(Refused):
    http_status = 429
    lambda_name = "TooManyRequestsException"

    def __init__(self, wait: timedelta) -> None:
        self.retry_after = max(1, math.ceil(wait.total_seconds()))
        super().__init__(f"Too many failed sign-ins. Try again in {math.ceil(self.retry_after / 60)} min.")


def attempt(username: str, address: str) -> None:
    """Call before checking the password. It counts as a failure until `succeeded`, so parallel guesses gain nothing."""
    now, account, address = clock.now(), _account(username), address[:64]
    SignInAttempt.objects.filter(at__lte=now - WINDOW).delete()
    this = SignInAttempt.objects.create(account=account, address=address, at=now)
    others = SignInAttempt.objects.exclude(id=this.id).order_by("-at").values_list("at", flat=True)
    rules = [
        (others.filter(account=account, address=address), PER_ACCOUNT_AND_ADDRESS),
        (others.filter(account=account), PER_ACCOUNT),
        (others.filter(address=address), PER_ADDRESS),
    ]
    if blocking := [at for failures, allowed in rules for at in failures[allowed - 1 : allowed]]:
        this.delete()
        raise Throttled(max(blocking) + WINDOW - now)


def succeeded(username: str, address: str) -> None:
    SignInAttempt.objects.filter(account=_account(username), address=address[:64]).delete()


def forget(username: str) -> None:
    """For when an admin has set a new password."""
    SignInAttempt.objects.filter(account=_account(username)).delete()


def _account(username: str) -> str:
    folded = unicodedata.normalize("NFKC", username).strip().casefold().encode(errors="surrogatepass")
    return salted_hmac("executions.access.throttle", folded, algorithm="sha256").hexdigest()
