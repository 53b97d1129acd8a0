import base64
import subprocess
from io import StringIO
from pathlib import Path

from django.db import connection

from executions.management.commands import encrypt as command
from executions.retention.erase import empty_write_ahead_log
from tests.support.database import database_url

OLD, NEW, OTHER = (base64.urlsafe_b64encode(bytes([number]) * 32).decode() for number in (251, 2, 3))


def encrypt(dry_run=False):
    """What the command says."""
    command.Command(stdout=(said := StringIO())).handle(dry_run=dry_run)
    return said.getvalue()


def dump():
    """What someone who took a backup would have."""
    if connection.vendor == "postgresql":
        return subprocess.run(["pg_dump", "--data-only", database_url()], capture_output=True, check=True).stdout
    empty_write_ahead_log()
    # Another process reads it: closing the file here would drop this one's locks on it.
    files = Path(connection.settings_dict["NAME"])
    return subprocess.run(["cat", files, f"{files}-wal"], capture_output=True, check=True).stdout
