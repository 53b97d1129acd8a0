"""Checks an installed copy, from outside the checkout: `up --demo` serves pages and styles and runs the examples.

Usage: check_install.py ENVIRONMENT. It needs only the standard library.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

script = str(Path(sys.argv[1], "bin/durable-admin").resolve())
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]


def get(path):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
        return reply.read().decode(errors="replace")


with tempfile.TemporaryDirectory() as folder:
    options = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin"}, "text": True}
    with subprocess.Popen([script, "up", "--demo", f"--port={port}"], stdout=subprocess.PIPE, **options) as up:
        try:
            assert "is running at" in up.stdout.readline()
            assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', get("/accounts/login/"))
            assert any(asset.partition("?")[0].endswith(".css") for asset in assets), assets
            assert all(map(get, assets))
            order = '{"order": {"id": 1, "card": "good", "items": [{"sku": "mug", "price": 5}]}}'
            started = subprocess.check_output(
                [script, "start", "order", "--input", order, "--wait"], timeout=120, **options
            )
            assert json.loads(started)["result"]["tracking"] == "TRK-1"
        finally:
            up.terminate()
assert up.returncode == 0
print(f"{sys.argv[1]}: the installed product works")
