"""As much of the Hugging Face hub as its client needs to download a file."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def downloads(self, repository):
        prefix = f"/{repository}/resolve/"
        return {
            path.rpartition("/")[2]
            for method, path in self.requests
            if method == "GET" and path.startswith(prefix)
        }


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        self.server.requests.append((self.command, self.path))
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        folder = self.server.repositories.get(repository)
        body, error = b"", None
        if self.path.startswith("/api/"):
            error = "EntryNotFound"
        elif folder is None:
            error = "RepoNotFound"
        elif revision not in ("main", COMMIT):
            error = "RevisionNotFound"
        elif not (folder / name).is_file():
            error = "EntryNotFound"
        else:
            body = (folder / name).read_bytes()
        self.send_response(404 if error else 200)
        if error:
            self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass
