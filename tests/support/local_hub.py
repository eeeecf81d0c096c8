"""A loopback server with the part of the Hugging Face Hub's API that downloads use."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "lab/model"
COMMITS = {"main": "a" * 40, "v2": "b" * 40}
WEIGHTS = {commit: name.encode() * 1000 for name, commit in COMMITS.items()}


class LocalHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.request_count = 0
        self.fault = None
        """``disconnect`` or ``corrupt``, for downloads of the weights."""


class _Handler(BaseHTTPRequestHandler):
    def _send_headers(self, length, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def _send_json(self, value):
        self._send_headers(len(body := json.dumps(value).encode()))
        self.wfile.write(body)

    def do_GET(self):
        self.server.request_count += 1
        match self.path.partition("?")[0].split("/")[1:]:
            case ["api", "models", "lab", "model", "revision", name] if name in COMMITS:
                self._send_json({"id": REPOSITORY, "sha": COMMITS[name]})
            case ["api", "models", "lab", "model", "tree", commit] if commit in WEIGHTS:
                entry = {"type": "file", "path": "model.safetensors", "oid": commit}
                self._send_json([entry | {"size": len(WEIGHTS[commit])}])
            case ["lab", "model", "resolve", commit, "model.safetensors"]:
                body = WEIGHTS[commit]
                etag = hashlib.sha256(body).hexdigest()
                self._send_headers(len(body), ETag=etag, X_Repo_Commit=commit)
                faulty_bodies = {"disconnect": body[:99], "corrupt": body[::-1]}
                if self.command == "GET":
                    self.wfile.write(faulty_bodies.get(self.server.fault, body))
            case _:
                self._send_headers(0, 404, X_Error_Code="RevisionNotFound")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
