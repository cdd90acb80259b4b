"""Models, commands and webhooks treat addresses, proxies and faulty servers alike."""

import gzip
import socketserver
import threading
from contextlib import contextmanager

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.records import CHIP
from tests.support.snapshots import running_service, snapshot_of
from tiletune.cli.client import Client
from tiletune.core.errors import HostError, TiletuneError
from tiletune.nightly.report import post_json
from tiletune.runtime import Dispatcher

SECRET = "s3cret"


def model(url):
    with Dispatcher(CHIP, url, refresh_seconds=0, wait=60) as dispatcher:
        if dispatcher.problems:
            raise HostError(dispatcher.problems[0])


def command(url):
    Client(url).get("/v1/snapshot")


def webhook(url):
    post_json(f"{url}/hooks/{SECRET}", {})


def failure_of(caller, url):
    with pytest.raises(TiletuneError) as raised:
        caller(url)
    return str(raised.value)


every_caller = pytest.mark.parametrize("caller", [model, command, webhook])
callers_of_the_service = pytest.mark.parametrize("caller", [model, command])


@pytest.fixture(autouse=True)
def _settings(monkeypatch, tmp_path):
    for name in ("http_proxy", "no_proxy", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TILETUNE_CLIENT_TOKEN", SECRET)
    monkeypatch.setattr("tiletune.nightly.report.PAUSES_SECONDS", (0,))


@pytest.fixture
def service():
    with running_service() as running:
        yield running


@pytest.fixture
def proxy(monkeypatch):
    """It answers by itself, and forwards nothing."""
    with running_service() as running:
        monkeypatch.setenv("http_proxy", running.url)
        yield running


def requests_to(server):
    return len(server.gets) + len(server.posts)


@contextmanager
def echoing(prefix):
    """A server that sends `prefix` and then the head of the request."""

    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            lines = list(iter(self.rfile.readline, b"\r\n"))
            secrets = [line for line in lines if SECRET.encode() in line]
            self.wfile.write(prefix + b"".join(secrets))
            self.connection.shutdown(1)
            self.rfile.read()

    with socketserver.TCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@callers_of_the_service
@pytest.mark.parametrize("spelling", ["{}", "localhost:{port}", " HTTP://{}/ "])
def test_an_address_needs_no_scheme(caller, spelling, service):
    caller(spelling.format(service.url.removeprefix("http://"), port=service.server_port))
    assert service.gets == [(200, f"Bearer {SECRET}")]


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("http://me:s3cret@{}", "holds a password"),
        ("me:s3cret@{}", "holds a password"),
        ("ftp://me:s3cret@{}", "must look like"),
        ("http://{}?token=s3cret", "must look like"),
        ("http://{}s3cret", "must look like"),
        ("http://{}/s3cret here", "must look like"),
    ],
)
def test_a_wrong_address_is_refused_without_being_repeated(spelling, cause, service, tiletune):  # noqa: F811
    url = spelling.format(service.url.removeprefix("http://"))
    # The backend is wrong too, so that an address which is let through tunes nothing.
    tuning = tiletune("tune", "rms_norm", "--shape", "8x64", "--backend", "none", "--url", url)
    # `tune` only prints the address, so it leaves a password out and goes on.
    assert SECRET not in tuning.err
    refusals = [] if cause == "holds a password" else [tuning.err]
    for message in (failure_of(model, url), failure_of(command, url), *refusals):
        assert "TILETUNE_URL" in message and cause in message and SECRET not in message
    assert requests_to(service) == 0


@every_caller
@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "127.1", "0.0.0.0"])
def test_this_host_is_not_reached_through_a_proxy(caller, host, service, proxy):
    caller(f"http://{host}:{service.server_port}")
    assert (requests_to(service), requests_to(proxy)) == (1, 0)


@every_caller
def test_another_host_is_reached_through_the_proxy(caller, proxy):
    caller("http://tuner.invalid:8000")
    assert requests_to(proxy) == 1


@every_caller
@pytest.mark.parametrize("setting", ["http:/me:s3cret@{}", "socks5://me:s3cret@{}"])
def test_a_wrong_proxy_is_an_error_without_its_password(caller, setting, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", setting.format(proxy.url.removeprefix("http://")))
    message = failure_of(caller, "http://tuner.invalid:8000")
    assert ("proxy" in message or "unknown url type: socks5" in message) and SECRET not in message


@every_caller
def test_a_redirect_is_not_followed(caller, service):
    with echoing(f"HTTP/1.0 307 Moved\r\nLocation: {service.url}\r\n\r\n".encode()) as url:
        assert "307" in failure_of(caller, url)
    assert requests_to(service) == 0


@every_caller
@pytest.mark.parametrize(("prefix", "cause"), [(b"", "not HTTP"), (b"HTTP/1.0 502 Bad\r\n\r\n", "502")])
def test_a_server_that_repeats_the_request_puts_no_secret_in_a_message(caller, prefix, cause):
    with echoing(prefix) as url:
        message = failure_of(caller, url)
    assert cause in message and SECRET not in message


@callers_of_the_service
def test_a_reply_has_a_time_limit_as_a_whole(caller, service, monkeypatch):
    monkeypatch.setattr("tiletune.core.client.TRANSFER_SECONDS", -1)
    assert "the reply took more than" in failure_of(caller, service.url)


@callers_of_the_service
def test_a_compressed_reply_is_read_unless_it_is_damaged(caller, service):
    service.body, service.extra_headers = gzip.compress(snapshot_of()), {"Content-Encoding": "gzip"}
    caller(service.url)
    service.body = service.body[:-12]
    assert "not valid gzip" in failure_of(caller, service.url)
