from tests.support.browser import chromium, site, tab  # noqa: F401
