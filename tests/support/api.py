import json

from django.test import Client

from executions.auth import api_keys
from tests.support.runs import ADMIN


class Api:
    """The admin API, as a new key with this role. Every reply is checked to be strict JSON."""

    def __init__(self, role="admin", name=None, **grant):
        self.credentials = api_keys.create(ADMIN, name or role, role, **grant)
        self.client = Client(headers={"Authorization": f"Bearer {self.credentials.token}"})

    def send(self, method, path, body=None, **query):
        """`body` is a value, or bytes to send as they are."""
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        reply = self.client.generic(method, f"/api/v1{path}", data, "application/json", query_params=query)
        content = reply.getvalue()
        reply.data = json.loads(content.decode(), parse_constant=_not_json) if content else None
        return reply

    def get(self, path, **query):
        return self.send("GET", path, **query)

    def post(self, path, body=None, **query):
        return self.send("POST", path, body, **query)

    def patch(self, path, body=None):
        return self.send("PATCH", path, body)

    def delete(self, path, **query):
        return self.send("DELETE", path, **query)

    def all(self, path, **query):
        """The items of every page."""
        items, cursor = [], ""
        while cursor is not None:
            reply = self.get(path, cursor=cursor, **query)
            assert reply.status_code == 200, reply.data
            items, cursor = items + reply.data["items"], reply.data["next"]
        return items


def _not_json(constant):
    raise AssertionError(f"The reply holds {constant}, which is not JSON.")
