"""Prints pip constraints that pin each dependency that users get to the lowest version that we declare."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [
    needed
    for name, extra in project["optional-dependencies"].items()
    if name not in ("dev", "bench")
    for needed in extra
]
for requirement in project["dependencies"] + extras:
    name, lowest = re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups()
    print(f"{name}=={lowest}")
