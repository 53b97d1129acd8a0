import html
import re


def submit(client, page, **typed):
    """Post the form of a page that the test client has loaded, with its hidden fields, as a browser would."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return client.post(page.request["PATH_INFO"], {name: html.unescape(value) for name, value in hidden} | typed)
