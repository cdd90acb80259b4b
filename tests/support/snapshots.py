"""Snapshots that this host's dispatcher accepts, and a stand-in service that misbehaves on request."""

import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.records import CHIP, make_champion, make_config, make_target, make_workload
from tiletune import runtime
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.snapshot import encode, write_atomically
from tiletune.core.target import triton_version


def own_target(op="rms_norm", **changes):
    return make_target(**{"triton": triton_version(), "kernel_hash": kernel_hash(op), **changes})


def champion(shape=(64, 1024), BT=4, op="rms_norm", dtype="fp16", attrs=None, target=None, **fields):
    fields.setdefault("config", make_config(BT, BLOCK_N=shape[1]))
    return make_champion(make_workload(op, dtype, shape, **attrs or {}), target or own_target(op), **fields)


def snapshot_of(*champions, chip=CHIP):
    entries = [one if isinstance(one, dict) else one.to_json() for one in champions]
    return encode(chip, hashlib.sha256(repr(entries).encode()).hexdigest()[:8], entries)


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return result


@pytest.fixture
def own_dispatchers(tmp_path, monkeypatch):
    """The test's kernel calls get new dispatchers, with a cache folder of their own."""
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    runtime.reset()
    yield
    monkeypatch.undo()
    runtime.reset()


@pytest.fixture
def serve(tmp_path, own_dispatchers):
    """Gives the test's kernel calls these champions, from a file."""

    def serve(*champions, **options):
        write_atomically(tmp_path / "served.json", snapshot_of(*champions))
        return runtime.use(runtime.Dispatcher(CHIP, snapshot=tmp_path / "served.json", **options))

    return serve


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.body, self.status, self.extra_headers = snapshot_of(), 200, {}
        self.post_status = 200
        self.gets, self.posts = [], []
        self.answering = threading.Event()
        self.answering.set()

    def handle_error(self, *_):
        pass  # A client that gave up.

    def calls(self):
        """Of all the posts that it took, by shape."""
        found = {}
        for item in (item for post in self.posts for item in post["workloads"]):
            found[tuple(item["shape"])] = found.get(tuple(item["shape"]), 0) + item["calls"]
        return found


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = self.server
        service.answering.wait()
        body, status = service.body, service.status
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        if status == 200 and self.headers["If-None-Match"] == etag:
            body, status = b"", 304
        service.gets.append((status, self.headers["Authorization"]))
        if status is None:
            self.wfile.write(body)
        else:
            self._reply(status, body, {"ETag": etag, **service.extra_headers})

    def do_POST(self):
        document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.post_status
        if status == 200:
            self.server.posts.append(document)
        self._reply(status, b"{}", {})

    def _reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_service():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.answering.set()
            service.shutdown()
