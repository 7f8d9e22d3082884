"""A hub on loopback that serves the tiny checkpoint as StepEval."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler

COMMIT = "c0ffee" + "0" * 34
WITHOUT_SOCKETS = """
import os, sys
EVENTS = "socket.connect", "socket.getaddrinfo"
sys.addaudithook(lambda event, _: event in EVENTS and os._exit(99))
from stepeval_local.cli import main
main()
"""


class MockHub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path, self.headers["User-Agent"]))
        name, status = path.rpartition("/")[2], hub.status
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": n, "size": len(c), "oid": sha(c)}
                for n, c in hub.files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "rahmanidashti/StepEval", "sha": COMMIT}).encode()
        else:
            body, status = hub.files[name], hub.file_status or status
        self.send_response(status)
        for header in [
            ("Content-Length", len(body)),
            ("ETag", sha(body)),
            ("X-Repo-Commit", COMMIT),
        ]:
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:1000] if hub.cuts and name.endswith("tensors") else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def sha(content):
    return hashlib.sha1(content).hexdigest()
