"""HTTP to listeners on loopback."""

import contextlib
import http.client
import json
import re

from harness import PATIENCE


def fetch(port, path, body=None, **headers):
    """The status and the text."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metrics(port):
    status, text = fetch(port, "/metrics")
    assert status == 200
    return {line.split()[0]: float(line.split()[1]) for line in text.splitlines() if not line.startswith("#")}


class Dashboard:
    def __init__(self, rpc, **params):
        self.url = rpc("dashboard", **params)["url"]
        port, self.token = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#token=([0-9a-f]{48})", self.url).groups()
        self.port = int(port)

    def post(self, method, body="{}", **headers):
        return fetch(self.port, "/api/" + method, body, **{"Authorization": "Bearer " + self.token, **headers})

    def call(self, method, **params):
        status, text = self.post(method, json.dumps(params))
        assert status == 200, text
        return json.loads(text)
