import os
import subprocess
import sys
import time
from pathlib import Path

from durable_admin import durable_function, register

_SPIN = "import os, sys\nwhile not os.path.exists(sys.argv[1]): pass"


def at_the_gate(folder, wait):
    """Says that it has arrived, and stays until the folder has a file named `open`."""
    Path(folder, f"{os.getpid()}.arrived").touch()
    while not (gate := Path(folder, "open")).exists():
        wait(gate)
    return os.getpid()


@durable_function
def waits(folder, context):
    return context.step(lambda: at_the_gate(folder, lambda _: time.sleep(0.2)))


@durable_function
def computes(folder, context):
    return context.step(lambda: at_the_gate(folder, lambda _: None))


@durable_function
def computes_in_a_subprocess(folder, context):
    return context.step(lambda: at_the_gate(folder, lambda gate: subprocess.run([sys.executable, "-Sc", _SPIN, gate])))


for number in range(20):
    register(lambda event, context: os.getpid(), name=f"pid-{number}", durable=False)
