"""The folder that holds the SQLite file, the embedded queue and the generated secret key."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path


def secret_key(folder: Path) -> str:
    """The folder's secret key, made on first use. If several processes start at once, the first link wins."""
    path = folder / "secret_key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text(encoding="utf-8-sig").strip()


def sqlite_file(folder: Path) -> Path:
    """Created here so that it is owner-only; SQLite gives its journal files the same mode."""
    path = folder / "durable.sqlite3"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    return path
