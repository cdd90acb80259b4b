import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.records import make_champion, make_target, make_trial, make_workload, store_champion
from tests.support.server import running_server
from tiletune.core.results import Rejection
from tiletune.store import open_store

WORKLOAD = ("rms_norm", "--shape", "64x1024")
TOKENS = {"TILETUNE_ADMIN_TOKEN": "admin-secret", "TILETUNE_CLIENT_TOKEN": "client-secret"}


@pytest.fixture
def champions(sqlite_url):
    with open_store(sqlite_url) as store:
        store_champion(store, make_champion(BT=2), [make_trial(1, 20.0, "race"), make_trial(16, 30.0)])
        store_champion(store, make_champion(BT=4))
        store_champion(store, make_champion(target=make_target("Ascend910B3")))


def _work_on_a_champion(tiletune):
    def after(command, *flags):
        champion = tiletune(command, *WORKLOAD, "--chip", "910_9382", *flags, "--json").json
        return champion["config"]["BT"], champion["pinned"]

    assert after("pin", "--config", "bt=16", "--note", "[red]steadier\x1b[2J") == (16, True)
    assert after("unpin") == (16, False)
    assert after("rollback") == (4, True)
    assert after("rollback", "--no-pin") == (2, False)
    assert after("pin", "--default") == (1, True)
    kinds = [event["kind"] for event in tiletune("history", "--id", 1, "--limit", 4, "--json").json]
    assert kinds == ["pinned", "rolled_back", "rolled_back", "unpinned"]
    shown = tiletune("history", "--id", 1).out
    assert all(words in shown for words in ("20.00 us, msprof, pinned", "rolled back", "[red]steadier"))
    assert "\x1b" not in shown

    for arguments, cause in [
        (("pin", *WORKLOAD), "has 2 champions; choose one:\n  --id 1  Ascend910_9382 (triton 3.2.0, CANN"),
        (("pin", "softmax", "--shape", "8x8"), "has no champion"),
        (("pin", *WORKLOAD, "--chip", "910X"), "unknown chip"),
        (("pin", *WORKLOAD, "--shape", "8x8"), "one --shape"),
        (("pin", "--id", 1, "--config", "BT=8"), "--measure"),
        (("pin", "--id", 1, "--note", "x" * 501), "at most 500"),
        (("unpin", "--id", 9), "no champion 9"),
        (("unpin", "--id", 1, *WORKLOAD), "leave out OP"),
        (("rollback", "--id", 3), "no champion 3"),
        (("rollback", "--id", 2), "no earlier config"),
        (("history",), "--id"),
    ]:
        refused = tiletune(*arguments)
        assert (refused.status, cause in refused.err) == (2, True), refused.err


def test_in_the_database(tiletune, champions):
    _work_on_a_champion(tiletune)


def test_the_database_is_reached_without_fastapi(champions):
    script = "import sys; sys.modules['fastapi'] = None; from tiletune.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "pin", "--id", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_through_a_server(tiletune, champions, sqlite_url, monkeypatch):
    with running_server(sqlite_url, env=TOKENS) as server:
        monkeypatch.setenv("TILETUNE_DATABASE_URL", "not used")
        monkeypatch.setenv("TILETUNE_URL", f"{server.url}/")
        stranger = tiletune("history", "--id", 1)
        assert (stranger.status, "TILETUNE_CLIENT_TOKEN" in stranger.err) == (1, True)
        monkeypatch.setenv("TILETUNE_CLIENT_TOKEN", "client-secret")
        assert tiletune("history", "--id", 1).status == 0
        assert "needs the admin token" in tiletune("pin", "--id", 1).err
        monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", "admin-secret")
        _work_on_a_champion(tiletune)


@pytest.mark.parametrize("source", ["msprof", "estimate"])
def test_measure_gets_the_evidence_and_a_wrong_config_is_still_refused(tiletune, use_backend, source):
    def fault(config):
        return Rejection("wrong_output", "y is off") if config["num_warps"] == 64 else None

    use_backend(
        FakeBackend(lambda config, n: 50.0 if config["num_warps"] == 32 else 10.0, fault=fault, source=source)
    )
    assert "`tiletune tune` makes a champion" in tiletune("pin", *WORKLOAD, "--measure").err
    assert tiletune("tune", *WORKLOAD, "--trials", 1).status == 0
    pinned = tiletune("pin", *WORKLOAD, "--config", "num_warps=32", "--measure", "--json").json
    assert (pinned["time_us"], pinned["default_time_us"], pinned["source"]) == (50, 10, source)

    wrong = tiletune("pin", *WORKLOAD, "--config", "num_warps=64", "--measure")
    assert (wrong.status, "was not pinned: wrong_output: y is off" in wrong.err) == (1, True)
    assert tiletune("tune", *WORKLOAD, "--trials", 2, "--json").json[0]["config"] == pinned["config"]


def test_a_server_that_is_absent_or_is_something_else_is_named(tiletune, monkeypatch):
    asked = []

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path.startswith("/moved") else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Other) as other, socket.socket() as closed:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{other.server_port}"
        for url, status, cause in [
            (f"127.0.0.1:{closed.getsockname()[1]}", 1, "Connection refused"),
            (f"http://{address}", 1, "did not answer in JSON"),
            (f"http://{address}/moved", 1, "302 Found, pointing to /elsewhere"),
            (f"http://me:secret@{address}", 2, "holds a password"),
            (f"ftp://{address}", 2, "must look like"),
            (f"http://{address}x", 2, "must look like"),
        ]:
            failed = tiletune("history", "--id", 1, "--url", url)
            assert (failed.status, cause in failed.err, "secret" in failed.err) == (status, True, False), url
        other.shutdown()
    assert asked == ["/v1/champions/1", "/moved/v1/champions/1"]


def test_measuring_by_the_other_method_replaces_the_times(tiletune, use_backend):
    use_backend(FakeBackend())
    tuned = tiletune("tune", *WORKLOAD, "--trials", 1, "--json").json[0]
    tracing = FakeBackend(lambda config, n: 7.0)
    tracing.method = "trace"
    use_backend(tracing)
    pinned = tiletune("pin", *WORKLOAD, "--measure", "--json").json
    times = [pinned[name] for name in ("method", "time_us", "default_time_us", "vendor_time_us")]
    assert (pinned["config"], times) == (tuned["config"], ["trace", 7, 7, None])
    shown = tiletune("history", *WORKLOAD).out
    assert "msprof trace" in shown and "msprof op" in shown


def test_an_attribute_of_a_built_in_that_is_left_out_has_its_default(tiletune, sqlite_url):
    with open_store(sqlite_url) as store:
        store_champion(store, make_champion(make_workload(param_dtype="fp32")))
    assert "has no champion" in tiletune("pin", *WORKLOAD).err
