"""The manual's Python samples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.product import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def samples(page):
    return SAMPLE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_a_pages_samples_run_in_order(page, launch):
    """As one module. Samples that are tests run as tests; the others find the demo's functions registered."""
    code = "\n\n".join(samples(page))
    if "def test_" in code:
        file, command = "test_page.py", ["pytest", "-q", "-p", "durable_admin.pytest_plugin", "test_page.py"]
        environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    else:
        file, command, environment = "page.py", ["page"], launch.environment
        code = f"import django; django.setup()\n{code}"
    (launch.folder / file).write_text(code, encoding="utf-8")
    options = {"cwd": launch.folder, "env": environment | {"PYTHONPATH": str(ROOT)}, "text": True, "timeout": 300}
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
