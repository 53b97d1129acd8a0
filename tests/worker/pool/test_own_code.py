"""A worker runs the code that it started with, and its sandboxes share nothing that the import made."""

import shutil
import sys

import psutil
import pytest

from tests.support.runs import Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

VERSIONED = """
import inspect, traceback
from durable_admin import durable_function

def versions(event, context):
    import helper, lazy.inner, plain_folder.module
    quoted = [inspect.getsource(helper).split("'")[1], traceback.extract_stack()[-1].line[-3:]]  # old
    return ["old", helper.VERSION, lazy.inner.VERSION, plain_folder.module.VERSION, *quoted]

for name in ("first", "second", "third"):
    durable_function(name=name)(lambda event, context: versions(event, context))
"""


def test_files_that_are_edited_deleted_or_swapped_make_no_difference(launch):
    release, current = launch.folder / "release", launch.folder / "current"
    files = ["helper.py", "lazy/__init__.py", "lazy/inner.py", "plain_folder/module.py"]
    for name in files:
        (release / name).parent.mkdir(parents=True, exist_ok=True)
        (release / name).write_text("VERSION = 'old'")
    (release / "shop.py").write_text(VERSIONED)
    current.symlink_to(release)
    product = launch("worker", f"--functions={current}/shop.py")

    for name in [*files, "shop.py"]:
        (release / name).write_text((release / name).read_text().replace("old", "new"))
    assert Run.start("first").ended().result == ["old"] * 6

    current.unlink()
    current.symlink_to(shutil.copytree(release, launch.folder / "next"))
    shutil.rmtree(release)
    assert Run.start("second").ended().result == ["old"] * 6

    (fork_server,) = psutil.Process(product.process.pid).children()
    fork_server.kill()
    assert Run.start("third").ended().result == ["old"] * 6


AT_IMPORT = """
import os, pathlib, queue, random, socket, tempfile, threading, time, uuid
from durable_admin import *

with open("imports", "a") as log:
    print(name := os.environ.get("AWS_LAMBDA_FUNCTION_NAME"), file=log)

if name == "nothing":
    os.environ["TMPDIR"] = os.getcwd()
    assert tempfile.gettempdir() == os.getcwd()
    value = random.random
elif name == "seed":
    value = random.Random().random
elif name == "identifier":
    value = uuid.uuid4().hex.lower
elif name == "socket":
    listener = socket.create_server(("127.0.0.1", 0))
    value = lambda: listener.getsockname()[1]
elif name == "thread":
    numbers = queue.Queue(1)
    def produce():
        while True:
            numbers.put(os.getpid())
    threading.Thread(target=produce, daemon=True).start()
    value = lambda: [numbers.get(timeout=60) for _ in range(5)][-1]

def handler(event, context):
    pathlib.Path(f"{name}.{os.getpid()}").touch()
    while not os.path.exists("open"):
        time.sleep(0.1)
    return value()

for each in ("nothing", "seed", "identifier", "socket", "thread"):
    register(handler, name=each, durable=False)
"""


def test_sandboxes_are_forked_after_the_import_only_if_it_made_nothing_to_share(launch):
    (launch.folder / "shop.py").write_text(AT_IMPORT)
    product = launch("worker", "--functions=shop.py")
    names = ("nothing", "seed", "identifier", "socket", "thread")
    runs = {name: [Run.start(name) for _ in range(3)] for name in names}
    eventually(lambda: all(len(list(launch.folder.glob(f"{name}.*"))) == 3 for name in names), 120)
    (launch.folder / "open").touch()

    assert [len({run.ended().result for run in runs[name]}) for name in names] == [3] * 5
    imports = (launch.folder / "imports").read_text().split()
    assert [imports.count(name) for name in names] == [1 if sys.platform == "linux" else 3, 3, 3, 3, 3]
    assert "Each sandbox imports thread for itself" in product.output
