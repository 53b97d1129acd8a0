import pytest
from django.db import connection

from executions.models import encryption
from executions.server import startup


@pytest.fixture
def keys(monkeypatch):
    """`keys(NEW, OLD)` restarts this process with that list. With `start_up=False` it is a host's application."""

    def use(*listed, start_up=True):
        monkeypatch.setenv("DURABLE_ENCRYPTION_KEYS", ",".join(listed))
        encryption.forget()
        if start_up:
            startup._check_encryption()

    yield use
    use(start_up=False)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT proname FROM pg_proc WHERE proname LIKE 'durable_encrypted%'")
            drop = "DROP FUNCTION {} CASCADE"
        else:
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND name LIKE 'durable_encrypted%'")
            drop = "DROP TRIGGER {}"
        for (name,) in cursor.fetchall():
            cursor.execute(drop.format(name))
