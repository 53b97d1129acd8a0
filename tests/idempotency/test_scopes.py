"""Objects of one class, and closures from one factory, must not return each other's results."""

import functools
import re

import pytest

from durable_admin import idempotent
from executions.models import IdempotencyKey

pytestmark = pytest.mark.usefixtures("engine")
MESSAGE = {"id": 1}


class Notifier:
    def __init__(self, channel):
        self.channel = channel

    @idempotent(key="id", scope=lambda self: f"notify:{self.channel}")
    def send(self, message):
        return f"sent by {self.channel}"

    def unguarded(self, message):
        return self.channel

    def oddly_named(this, message):
        return this.channel

    @classmethod
    def of_the_class(cls, message):
        return cls.__name__

    @staticmethod
    @idempotent(key="id")
    def static(message):
        return "static"


def closure(channel):
    def send(message):
        return channel

    return send


def by_default(channel):
    def send(message, channel=channel):
        return channel

    return send


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def test_a_scope_that_is_a_function_of_self_keeps_objects_apart():
    sent = [Notifier(channel).send(MESSAGE) for channel in ("email", "sms", "email")]
    assert sent == ["sent by email", "sent by sms", "sent by email"]
    assert dict(IdempotencyKey.objects.values_list("scope", "duplicates")) == {"notify:email": 1, "notify:sms": 0}


def test_a_bound_method_gives_its_object_to_the_scope():
    guard = idempotent(key="id", scope=lambda self: self.channel)
    assert [guard(Notifier(channel).unguarded)(MESSAGE) for channel in ("email", "sms")] == ["email", "sms"]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (Notifier.unguarded, "Notifier.unguarded"),
        (Notifier("sms").unguarded, "Notifier.unguarded"),
        (logged(Notifier.unguarded), "Notifier.unguarded"),
        (Notifier.oddly_named, "Notifier.oddly_named"),
        (Notifier.of_the_class.__func__, "Notifier.of_the_class"),
        (closure("sms"), "closure.<locals>.send"),
        (logged(closure("sms")), "closure.<locals>.send"),
        (by_default("sms"), "by_default.<locals>.send"),
    ],
)
def test_without_a_scope_the_error_prints_the_one_that_stored_keys_have(function, name):
    with pytest.raises(TypeError, match=re.escape(f'scope="{__name__}.{name}", which also keeps')):
        idempotent(key="id", argument="message")(function)


def test_a_function_that_captures_nothing_needs_no_scope():
    @idempotent(key="id")
    @logged
    def nested(message, note=None):
        return "nested"

    assert (nested(MESSAGE), Notifier.static(MESSAGE)) == ("nested", "static")


def test_a_scope_that_cannot_work_is_refused_before_the_work():
    with pytest.raises(TypeError, match="only on a method"):
        idempotent(key="id", scope=lambda self: "a")(closure("sms"))
    with pytest.raises(ValueError, match="printable characters, not None"):
        idempotent(key="id", scope=lambda self: self.channel)(Notifier.unguarded)(Notifier(None), MESSAGE)
    assert not IdempotencyKey.objects.exists()
