"""A relay on loopback that adds 1 ms to each round trip to PostgreSQL, as a network would."""

import multiprocessing
import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

SECONDS = 0.001


def _copy(source, target, seconds):
    with suppress(OSError):
        while data := source.recv(2**20):
            if seconds:
                time.sleep(seconds)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _relay(client, address):
    with client, socket.create_connection(address) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_copy, args=(client, server, SECONDS), daemon=True).start()
        _copy(server, client, 0)


def _serve(listener, address):
    while True:
        threading.Thread(target=_relay, args=(listener.accept()[0], address), daemon=True).start()


@contextmanager
def delayed(database):
    """The same database's URL, by way of the relay."""
    url = urlsplit(database)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = multiprocessing.Process(target=_serve, args=(listener, (url.hostname, url.port or 5432)), daemon=True)
        relay.start()
        try:
            user, at, _ = url.netloc.rpartition("@")
            yield url._replace(netloc=f"{user}{at}127.0.0.1:{listener.getsockname()[1]}").geturl()
        finally:
            relay.terminate()
