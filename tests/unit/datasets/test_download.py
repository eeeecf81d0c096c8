"""Every request here goes to a server that the test starts on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from ferbench.core.errors import FerbenchError
from ferbench.datasets import download

FILES = {f"neutral_front/{n:03}_03.jpg": bytes([n]) * 5000 for n in range(1, 9)}
LAST_FILE = max(FILES)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(requests=[], faults={}, directory=tmp_path / "london")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            state.requests.append(name)
            fault = (state.faults.get(name) or [None]).pop()
            body = FILES[name]
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:99], "altered": b"x" * len(body)}.get(fault, body))

        def log_message(self, *_):
            pass

    checksums = tmp_path / "sums"
    checksums.write_text(
        "".join(f"{hashlib.sha256(body).hexdigest()}  {n}\n" for n, body in FILES.items())
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        source = f"http://127.0.0.1:{httpd.server_port}/"
        state.fetch = lambda: download.fetch_london(
            state.directory, source=source, checksums=checksums
        )
        yield state
        httpd.shutdown()


def read_files(directory):
    files = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def test_only_missing_or_corrupt_files_are_downloaded(server):
    assert read_files(server.fetch()) == FILES
    server.requests.clear()
    (server.directory / LAST_FILE).write_bytes(b"damaged")
    assert read_files(server.fetch()) == FILES
    assert server.requests == [LAST_FILE]


def test_dropped_connection_is_retried(server):
    server.faults[LAST_FILE] = ["cut"]
    assert read_files(server.fetch()) == FILES


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "broken"), ("altered", "checksum"), ("missing", "404")]
)
def test_failed_download_leaves_no_invalid_file_and_resumes(server, fault, cause):
    server.faults[LAST_FILE] = [fault] * 3
    with pytest.raises(FerbenchError, match=cause):
        server.fetch()
    assert read_files(server.directory) == {
        name: FILES[name] for name in FILES if name != LAST_FILE
    }
    server.requests.clear()
    assert read_files(server.fetch()) == FILES
    assert server.requests == [LAST_FILE]


@pytest.mark.real
def test_checksums_match_the_real_files(real_data):
    directory = real_data / "london"
    assert download.CHECKSUMS_PATH.read_text().splitlines() == [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(directory)}"
        for path in sorted(directory.glob("*_front/*"))
    ]
