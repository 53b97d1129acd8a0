"""kombu's filesystem transport, mended for use as the embedded queue.

The original creates a message file before filling it, dies on an unreadable one, moves each through the system's temp
folder, lists the folder once for every queue, and only polls.
"""

import json
import os
import select
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual

# With several workers, one may hear the bell for another's message. That one finds it within this time.
_POLL_SECONDS = 0.2
_STALE_SECONDS = 600


class Channel(filesystem.Channel):
    supports_fanout = False
    do_restore = False
    # Hints go straight to their queue, so there are no bindings to share through files.
    get_table = virtual.Channel.get_table

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.transport_options["folder"])
        folder.mkdir(mode=0o700, exist_ok=True)
        # What killed processes left, and hints for workers that never came, would slow every listing.
        for path in folder.glob("[!.]*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                    path.unlink()
        return folder

    @cached_property
    def bell(self) -> int:
        """A named pipe: a publisher writes a byte, and a waiting consumer wakes at once."""
        with suppress(FileExistsError):
            os.mkfifo(self.folder / ".bell", 0o600)
        return os.open(self.folder / ".bell", os.O_RDWR | os.O_NONBLOCK)

    def close(self) -> None:
        super().close()
        if (bell := self.__dict__.pop("bell", None)) is not None:
            os.close(bell)

    def _messages(self, queues: Any) -> list[tuple[str, str]]:
        named = ((name, name.partition(".")[2].removesuffix(".msg")) for name in os.listdir(self.folder))
        return sorted((name, queue) for name, queue in named if queue in queues and name.endswith(".msg"))

    def _size(self, queue: str) -> int:
        return len(self._messages({queue}))

    def _put(self, queue: str, payload: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        stem = f"{time.time_ns()}_{uuid.uuid4().hex[:8]}"
        draft = self.folder / f"{stem}.draft"
        try:
            draft.write_text(json.dumps(payload), encoding="utf-8")
            draft.rename(self.folder / f"{stem}.{queue}.msg")
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        with suppress(BlockingIOError):
            os.write(self.bell, b".")

    def _get_many(self, queues: list[str], timeout: float | None = None) -> None:
        for name, queue in self._messages(set(queues)):
            if payload := self._take(self.folder / name):
                return self.connection._deliver(payload, queue)
        ringing = select.poll()  # unlike select(), it takes the high descriptors of a worker with many sandboxes
        ringing.register(self.bell, select.POLLIN)
        if ringing.poll(_POLL_SECONDS * 1000):
            with suppress(BlockingIOError):
                os.read(self.bell, 65536)
        raise Empty

    def _take(self, path: Path) -> dict[str, Any] | None:
        """None if another consumer took it first, or it was not a message and has been dropped."""
        try:
            data = path.read_bytes()
            path.unlink()
            payload = json.loads(data)
            self.Message(payload, channel=self)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return payload

    def drain_events(self, timeout: float | None = None, callback: Any = None) -> None:
        if self._consumers:
            return self._get_many(self._active_queues)
        raise Empty

    def _queue_bind(self, *_: Any) -> None:
        """See `get_table`."""


class Transport(filesystem.Transport):
    Channel = Channel
    polling_interval = 0  # the channel does the waiting
