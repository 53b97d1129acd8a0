"""A program of a user's, which the tests run as real processes: `consumer.py COMMAND [ARGUMENT]…`."""

import ctypes
import json
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from durable_admin import durable_function, idempotent


def effect(key):
    with open("effects", "a") as ledger:
        ledger.write(f"{key}\n")


def work(message):
    effect(message["id"])
    match message.get("then"):
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "keep the GIL":  # until a line comes
            ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
        case "wait":
            sys.stdin.readline()
        case "fork and die":
            multiprocessing.get_context("fork").Process(target=os.read, args=(os.dup(0), 1)).start()
            os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.005)
    return {"id": message["id"], "by": os.getpid()}


@idempotent(key="id", wait=float(os.environ["WAIT"]) if "WAIT" in os.environ else None)
def plain(message):
    return work(message)


@idempotent(key="id", atomic=True)
def atomic(message):
    from django.contrib.auth.models import Group

    Group.objects.create(name=f"{message['id']}-{os.urandom(4).hex()}")
    return work(message)


@durable_function(idempotency_key="id")
def keyed(event, context):
    context.step(lambda: effect(event["id"]))


def function(message):
    from durable_admin import start

    return {"id": message["id"], "by": str(start("keyed", message).id)}


def flood(handle, threads, keys):
    """Every thread sends every key, in the same order, once all processes are ready."""
    Path(f"ready-{os.getpid()}").touch()
    sys.stdin.readline()
    with ThreadPoolExecutor(threads) as pool:
        sent = pool.map(lambda n: [handle({"id": key, "delivery": n}) for key in range(keys)], range(threads))
        return [reply for replies in sent for reply in replies]


def across_a_fork():
    first = plain({"id": "before"})
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return [first, *pool.map(plain, [{"id": "before"}, {"id": "after"}, {"id": "after"}], chunksize=1)]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["call", name, message]:
            print(json.dumps(globals()[name](json.loads(message))))
        case ["flood", name, threads, keys]:
            print(json.dumps(flood(globals()[name], int(threads), int(keys))))
        case ["fork"]:
            print(json.dumps(across_a_fork()))
