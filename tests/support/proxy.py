"""A proxy on loopback that can stop forwarding while it keeps every connection open, as a stuck load balancer does."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self.port}").geturl()
        self._sockets, self._silenced = [], set()
        self.forwards_new_connections = True

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def silence(self, *, new_connections_too=False):
        """The connections that are open never carry anything again."""
        self.forwards_new_connections = not new_connections_too
        self._silenced.update(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if self.forwards_new_connections:
                    self._sockets.append(server := socket.create_connection(self._target))
                    for pair in ((client, server), (server, client)):
                        pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self._forward, args=pair, daemon=True).start()

    def _forward(self, source, destination):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._silenced:
                destination.sendall(data)
            if source not in self._silenced:
                destination.shutdown(socket.SHUT_WR)
