from datetime import timedelta

from django.utils.html import strip_tags

from executions.database import clock
from executions.templatetags.durable_ui import span, time_left, when

# (seconds from now, when, time_left)
CASES = [
    (3 * 86400 - 5, "in 3 d", "3 d left"),
    (3 * 86400 - 3600, "in 2 d 23 h", "2 d 23 h left"),
    (3600 - 5, "in 1 h", "1 h left"),
    (5400, "in 1 h 30 min", "1 h 30 min left"),
    (90, "in 1 min 30 s", "1 min 30 s left"),
    (-23, "23 s ago", "time is up"),
    (-30 * 3600, "30 h ago", "time is up"),
]


def test_the_server_and_the_browser_word_a_time_alike(tab, monkeypatch):
    now = clock.now().replace(microsecond=0)
    monkeypatch.setattr(clock, "now", lambda: now)
    tags = [tag(now + timedelta(seconds=seconds)) for seconds, *_ in CASES for tag in (when, time_left)]
    tags.append(span(now + timedelta(seconds=5)))
    expected = [*(text for _, *texts in CASES for text in texts), "0 s"]
    assert [strip_tags(tag) for tag in tags] == expected

    page = tab("/settings/")
    page.clock.set_fixed_time(now)
    page.reload()
    drawn = """async (html) => {
      const { showTimes } = await import("/static/executions/times.js");
      const root = new DOMParser().parseFromString(html, "text/html");
      for (const time of root.querySelectorAll("time")) time.textContent = "";
      showTimes(root);
      return [...root.querySelectorAll("time")].map((time) => time.textContent);
    }"""
    assert page.evaluate(drawn, "".join(tags)) == expected
