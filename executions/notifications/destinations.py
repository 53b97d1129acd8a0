"""Where alerts go. Only the configuration says so: nobody who is signed in can send data elsewhere."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from executions import conf
from executions.models.notice import Kind
from executions.notifications import links, mail, webhook
from executions.notifications.webhook import Webhook

KINDS = tuple(kind.value for kind in Kind if kind != Kind.TEST)
# The receivers of DURABLE_WEBHOOK_URL were promised that each message is about an execution, and of one of these kinds.
_SINGLE_WEBHOOK_KINDS = (Kind.FAILED.value, Kind.TIMED_OUT.value, Kind.CALLBACK_WAITING.value)
_OPTIONS = ("name", "webhook", "secret", "email", "functions", "kinds", "error_text", "titles")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_EXAMPLE = '[{"name": "on-call", "email": "on-call@example.com"}]'


@dataclass(frozen=True)
class Destination:
    name: str
    webhook: Webhook | None = None
    addresses: tuple[str, ...] = ()
    functions: tuple[str, ...] | None = None  # names, in which * stands for anything; None for all
    kinds: tuple[str, ...] = KINDS
    error_text: bool = False
    titles: bool = False

    @property
    def recipients(self) -> tuple[str, ...]:
        """Each gets a notice of its own, so that one wrong address costs the others nothing."""
        return ("",) if self.webhook else self.addresses

    def takes(self, kind: str, function: str) -> bool:
        """What concerns no one function concerns them all."""
        if kind not in self.kinds:
            return False
        return not function or self.functions is None or any(fnmatchcase(function, name) for name in self.functions)


# Its recipients differ from one approval to the next: see approval_mail.py.
APPROVERS = Destination("approvers", kinds=(Kind.CALLBACK_WAITING.value, Kind.REMINDER.value), titles=True)


def configured() -> list[Destination]:
    found = [_checked(position, entry) for position, entry in enumerate(_entries(), 1)]
    if url := conf.text("DURABLE_WEBHOOK_URL"):
        secret = conf.text("DURABLE_WEBHOOK_SECRET")
        single = webhook.checked(url, secret, "DURABLE_WEBHOOK_URL", "DURABLE_WEBHOOK_SECRET")
        found.append(Destination("webhook", single, kinds=_SINGLE_WEBHOOK_KINDS, error_text=True, titles=True))
    names = [APPROVERS.name, *(destination.name for destination in found)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ImproperlyConfigured(
            f"In DURABLE_ALERTS, the name {repeated!r} is taken. Each destination needs its own: 'approvers' is for "
            "e-mail to approvers, and 'webhook' is for DURABLE_WEBHOOK_URL while that is set."
        )
    return found


def with_approvers() -> list[Destination]:
    return [*configured(), APPROVERS] if mails_approvers() else configured()


def mails_approvers() -> bool:
    return conf.switch("DURABLE_APPROVAL_EMAIL", default=True) and mail.is_configured()


def alert_after_seconds() -> int:
    return conf.number("DURABLE_ALERT_AFTER_SECONDS", 30)


def check() -> None:
    """At start-up, so that a mistake does not first show when an alert is needed."""
    with_approvers()
    alert_after_seconds()
    links.check()


def _entries() -> list[Any]:
    entries = getattr(settings, "DURABLE_ALERTS", None) or conf.environment("DURABLE_ALERTS")
    if isinstance(entries, str):
        try:
            entries = json.loads(entries.removeprefix("\ufeff") or "[]")
        except json.JSONDecodeError as error:
            raise ImproperlyConfigured(f"DURABLE_ALERTS must be JSON, like {_EXAMPLE}. {error}.") from None
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise ImproperlyConfigured(f"DURABLE_ALERTS must be a list of destinations, like {_EXAMPLE}.")
    return list(entries)


def _checked(position: int, entry: Mapping[str, Any]) -> Destination:
    name = str(entry.get("name") or "").strip()
    if not _NAME.fullmatch(name):
        raise ImproperlyConfigured(
            f"Destination {position} in DURABLE_ALERTS needs a name of up to 64 letters (a to z), digits, - and _."
        )
    try:
        return _destination(name, entry)
    except ImproperlyConfigured as mistake:
        raise ImproperlyConfigured(f"The destination {name!r} in DURABLE_ALERTS is wrong. {mistake}") from None


def _destination(name: str, entry: Mapping[str, Any]) -> Destination:
    # A misspelt filter must not be taken for no filter.
    if unknown := [option for option in entry if option not in _OPTIONS]:
        raise ImproperlyConfigured(f"There is no option {unknown[0]!r}. The options are {', '.join(_OPTIONS)}.")
    if ("webhook" in entry) == ("email" in entry):
        raise ImproperlyConfigured("It needs either webhook or email.")
    kinds = tuple(kind.lower() for kind in _texts(entry, "kinds") or KINDS)
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise ImproperlyConfigured(f"There is no kind {unknown[0]!r}. The kinds are {', '.join(KINDS)}.")
    return Destination(
        name,
        webhook.checked(entry["webhook"], entry.get("secret"), "webhook", "secret") if "webhook" in entry else None,
        _addresses(entry) if "email" in entry else (),
        _texts(entry, "functions"),
        kinds,
        _switch(entry, "error_text"),
        _switch(entry, "titles"),
    )


def _addresses(entry: Mapping[str, Any]) -> tuple[str, ...]:
    addresses = _texts(entry, "email") or ("",)
    if wrong := [address for address in addresses if not mail.is_address(address)]:
        raise ImproperlyConfigured(f"{wrong[0]!r} is not an e-mail address, such as name@example.com.")
    if not mail.is_configured():
        raise ImproperlyConfigured(
            "E-mail needs a mail server: set DURABLE_SMTP_HOST or, in your own project, EMAIL_HOST or EMAIL_BACKEND."
        )
    return addresses


def _texts(entry: Mapping[str, Any], option: str) -> tuple[str, ...] | None:
    """A list, or comma-separated text. An empty one is refused, since it could mean all or none."""
    if (value := entry.get(option)) is None:
        return None
    parts = value.split(",") if isinstance(value, str) else value
    is_texts = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
    if not is_texts or not (texts := tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))):
        raise ImproperlyConfigured(f"{option} must be a list of at least one text.")
    return texts


def _switch(entry: Mapping[str, Any], option: str) -> bool:
    if not isinstance(value := entry.get(option, False), bool):
        raise ImproperlyConfigured(f"{option} must be true or false, without quotes.")
    return value
