import signal
import socket
import subprocess
import sys

import pytest

from tests.support.records import CHIP, store_champion
from tests.support.server import running_server
from tiletune.cli.serve import serve
from tiletune.core.errors import HostError, InputError
from tiletune.store import open_store

BEST = f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=64x1024"


def test_a_server_sees_promotions_and_rides_out_the_loss_of_its_database(postgres, postgres_url):
    with running_server(postgres_url.replace("tiletune@", "tiletune:secret@")) as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert server.client.get(BEST).status_code == 404
        with open_store(postgres_url) as store:
            store_champion(store)
        assert server.client.get(BEST).json()["time_us"] == 10

        postgres.stop()
        try:
            replies = [server.client.get(path) for path in ("/healthz", "/v1/runs")]
        finally:
            postgres.start()
        for reply in replies:
            assert (reply.status_code, "refused" in reply.text, "secret" in reply.text) == (503, True, False)
        assert server.client.get("/healthz").json()["status"] == "ok"
        assert server.client.get(BEST).status_code == 200

        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert not any(word in server.log.read_text() for word in ("secret", "Traceback"))


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(HostError, match=f"port {port} on 127.0.0.1 is already in use"):
            serve(port=port)


def test_a_malformed_host_is_bad_input():
    with pytest.raises(InputError, match="--host"):
        serve(host="a..b")


def test_the_service_loads_no_kernel_or_search_library():
    script = "import sys, tiletune.api.app as a; a.create_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"torch", "triton", "optuna"}.isdisjoint(loaded.split())
