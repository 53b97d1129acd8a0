"""Nothing that one sandbox or one write does can hold up the worker's other sandboxes for long."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from executions.database import clock, relay, sql
from executions.database.channel import LENGTH, Closed
from executions.worker import database_server
from executions.worker.pipe import Pipe
from tests.support.waiting import eventually


def ask_to_begin(count):
    """The sandbox then says nothing more, as if it were frozen."""
    channels = [relay.open_channel() for _ in range(count)]
    for channel in channels:
        channel.send(("begin", 1000))
    return channels


def queued(sandbox):
    return len(sandbox.client.transactions._cond._waiters)


def was_begun(channel):
    try:
        channel.receive()
    except Closed:
        return False
    return True


def test_a_frozen_sandboxs_transactions_leave_connections_for_others(sandbox, monkeypatch):
    monkeypatch.setattr(sql, "FROZEN_AFTER_SECONDS", 600)
    channels = ask_to_begin(12)
    eventually(lambda: queued(sandbox) == len(channels) - database_server._TRANSACTIONS_OF_ONE_SANDBOX)
    with ThreadPoolExecutor(1) as pool:
        try:
            assert pool.submit(sandbox.server.statements.call, lambda: sql.run("SELECT 1")).result(60) == [(1,)]
        finally:
            for channel in channels:
                channel.close()
    eventually(lambda: not sandbox.client._sessions)


def test_its_waiting_transactions_are_refused_together_and_later_ones_are_served(sandbox, monkeypatch):
    monkeypatch.setattr(sql, "FROZEN_AFTER_SECONDS", 0.2)
    sandbox.client.transactions = threading.Semaphore(0)
    channels = ask_to_begin(8)
    eventually(lambda: queued(sandbox) == len(channels))
    sandbox.client.transactions.release()
    assert sum(map(was_begun, channels)) == 1
    monkeypatch.setattr(sql, "FROZEN_AFTER_SECONDS", 600)
    later = relay.open_channel()
    later.ask("begin", 1000)
    later.ask("commit", 1000)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite's clock is the machine's")
def test_a_transaction_can_ask_the_time_while_every_connection_is_in_use(sandbox, monkeypatch):
    clock.now()
    monkeypatch.setattr(clock, "_RESYNC_SECONDS", -1)
    lender = sandbox.server.statements._lender
    in_use = [lender.take() for _ in range(database_server._STATEMENT_CONNECTIONS)]
    with ThreadPoolExecutor(1) as pool:
        try:
            assert isinstance(pool.submit(relay.ask_once, "clock").result(60), float)
        finally:
            for wrapper in in_use:
                lender.give_back(wrapper)


@pytest.fixture
def write_channel(sandbox, monkeypatch):
    monkeypatch.setattr(sandbox.server.writes._commits, "_write_all", lambda writes: {write[0] for write in writes})
    return lambda: relay.open_channel(relay.WRITES)


def test_writes_go_on_when_no_thread_can_be_started(write_channel, monkeypatch):
    def no_more_threads(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", no_more_threads)
    assert write_channel().ask(b"first") is True


def test_writes_go_on_when_a_reply_fails(write_channel, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Pipe, "send", out_of_memory)
        with pytest.raises(Closed):
            write_channel().ask(b"first")
    assert write_channel().ask(b"second") is True


def test_a_write_that_is_half_sent_or_unreadable_holds_up_no_other(write_channel, sandbox):
    frozen, garbled, message = write_channel(), write_channel(), pickle.dumps((b"slow",))
    frozen.socket.sendall(LENGTH.pack(len(message)) + message[:5])
    garbled.socket.sendall(LENGTH.pack(3) + b"???")
    assert write_channel().ask(b"other") is True
    with pytest.raises(Closed):
        garbled.receive()
    frozen.socket.sendall(message[5:])
    assert frozen.receive() == (True, None, None)
    frozen.close()
    eventually(lambda: not sandbox.client.waiting())
