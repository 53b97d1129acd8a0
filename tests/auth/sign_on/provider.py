"""A real OpenID Connect provider on loopback, behind a proxy that can alter its replies."""

import http.client
import json
import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
from django.test import Client

REDIRECT_URI = "http://testserver/accounts/oidc/callback/"


class Provider(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Proxy)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_port}"
        # By path: a function from the JSON that the provider sent to JSON, text or an HTTP status to send instead.
        self.alterations = {}
        self.forms = {}  # the last one that was sent to each path

    def register(self, redirect_uri=REDIRECT_URI):
        """The three variables for a new client."""
        client = {"redirect_uris": redirect_uri, "client_secret": "made+up/secret~ 100%="}
        return {
            "DURABLE_OIDC_ISSUER": self.url,
            "DURABLE_OIDC_CLIENT_ID": requests.post(f"{self.url}/clients", json=client).json()["client_id"],
            "DURABLE_OIDC_CLIENT_SECRET": client["client_secret"],
        }

    def set_claims(self, subject, **claims):
        requests.post(f"{self.url}/claims", json={subject: claims}).raise_for_status()

    def authorize(self, url, subject):
        """Sign in at the provider, and return the address that it leads back to."""
        with requests.Session() as browser:
            browser.post(f"{self.url}/login", {"subject": subject}, allow_redirects=False)
            return browser.get(url, allow_redirects=False).headers["Location"]

    def sign_in(self, subject, *, start="/accounts/oidc/", **claims):
        """A test client that has been to the provider and back. Its `reply` is that of the callback."""
        browser = Client()
        self.set_claims(subject, **claims)
        browser.reply = browser.get(self.authorize(browser.get(start).url, subject))
        return browser


class _Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        path, sent = urlsplit(self.path).path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.forms[path] = dict(parse_qsl(sent.decode()))
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port)) as upstream:
            upstream.request(self.command, self.path, sent, dict(self.headers))
            reply = upstream.getresponse()
            status, body = reply.status, reply.read()
        if alter := self.server.alterations.get(path):
            match alter(json.loads(body)):
                case int(status):
                    body = b""
                case str(text):
                    body = text.encode()
                case value:
                    body = json.dumps(value).encode()
        self.send_response_only(status)
        for name, value in reply.getheaders():
            if name != "Content-Length":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@contextmanager
def running():
    command = [sys.executable, Path(__file__).with_name("provider_site.py")]
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process,
        Provider(int(process.stdout.readline())) as provider,
    ):
        threading.Thread(target=provider.serve_forever, args=(0.02,), daemon=True).start()
        yield provider
        provider.shutdown()


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))
