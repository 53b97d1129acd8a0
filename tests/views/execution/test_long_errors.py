import html
import re

from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.views.scenes import text_of, url


def test_an_error_that_is_cut_short_says_so_and_is_whole_in_the_history(engine, admin):
    @engine.function
    def verbose(event, context):
        def call():
            raise ValueError("word " * event + "the very end")

        context.step(call, name="call", config=NO_RETRY)

    assert "left out" not in admin.get(url(engine.complete("verbose", 10))).text
    page = admin.get(url(engine.complete("verbose", 20_000))).text
    links = re.findall(r'href="([^"]+)">Part of this error is left out', page)
    assert len(links) == 2  # the execution's, and its step's
    for link in links:
        tree = re.search(r'<payload-tree [^>]*data-url="([^"]+)"', admin.get(html.unescape(link)).text)[1]
        assert admin.get(tree).json()["ErrorMessage"].endswith("word the very end")
        assert "the very end" in text_of(admin.get(tree, {"find": "very end"}))
    assert signed_in("viewer", sees_data=False).get(tree).status_code == 403
