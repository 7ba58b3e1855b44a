"""As much of the Hugging Face hub as its client needs to list and download files."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = []
        self.explains_errors = True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def downloads(self, repository):
        prefix = f"/{repository}/resolve/"
        return {
            path.rpartition("/")[2]
            for method, path in self.requests
            if method == "GET" and path.startswith(prefix)
        }


def entries_of(folder):
    for file in folder.rglob("*"):
        if file.is_file():
            path = str(file.relative_to(folder))
            yield {"type": "file", "path": path, "size": file.stat().st_size, "oid": COMMIT}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        self.server.requests.append((self.command, self.path))
        listing = re.fullmatch(r"/api/models/(.*)/tree/(\w+)(\?.*)?", self.path)
        if listing:
            repository, revision = listing[1], listing[2]
        else:
            repository, _, rest = self.path[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
        folder = self.server.repositories.get(repository)
        body, error = b"", None
        if self.path.startswith("/api/") and not listing:
            error = "EntryNotFound"
        elif folder is None:
            error = "RepoNotFound"
        elif revision not in ("main", COMMIT):
            error = "RevisionNotFound"
        elif listing:
            body = json.dumps(list(entries_of(folder))).encode()
        elif not (folder / name).is_file():
            error = "EntryNotFound"
        else:
            body = (folder / name).read_bytes()
        self.send_response(404 if error else 200)
        if error and self.server.explains_errors:
            self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass
