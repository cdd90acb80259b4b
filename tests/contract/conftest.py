"""One tuned database, one server and one running model, which every test of the contract shares."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.server import TILETUNE, running_server

CHIP, SHAPE = "Ascend910_9382", "64x32"
MODEL = Path(__file__).with_name("model.py")
OFFLINE = "--backend", "offline", "--chip", CHIP
BUDGET = "--trials", 3


@dataclass(frozen=True)
class Subject:
    op: str
    dtype: str
    change: dict
    """Right settings that are too slow to win, so no search checks their outputs."""

    @property
    def flags(self):
        return [word for key, value in self.change.items() for word in ("--config", f"{key}={value}")]

    @property
    def named(self):
        return self.op, "--shape", SHAPE, "--dtype", self.dtype

    @property
    def query(self):
        return {"op": self.op, "dtype": self.dtype, "shape": SHAPE, "chip": CHIP}


SUBJECTS = {
    "built-in": Subject("rms_norm", "fp32", {"BT": 13}),
    "tunable": Subject("model_rms_norm", "fp32", {"variant": "Fast", "BT": 1}),
    "autotune": Subject("model_softmax", "fp32", {"variant": 0, "BT": 1}),
    "int8": Subject("copy_codes", "int8", {"BLOCK": 2}),
}


@pytest.fixture(params=SUBJECTS)
def subject(request):
    return SUBJECTS[request.param]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('contract') / 'tiletune.db'}"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Gives the environment of a host by its name. Hosts share no cache."""
    folder = tmp_path_factory.mktemp("hosts")
    return lambda name: {"TILETUNE_CACHE_DIR": str(folder / name), "TILETUNE_PLUGINS": ""}


@pytest.fixture(scope="module")
def tiletune(database, host):
    """Runs a command with --json in a process of its own, and gives its output, or its error."""

    def run(*arguments, status=0, on="tuner"):
        settings = os.environ | host(on) | {"TILETUNE_DATABASE_URL": database}
        command = [*TILETUNE, *map(str, arguments), "--json"]
        done = subprocess.run(command, env=settings, cwd=MODEL.parent, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.fixture(scope="module")
def tuned(tiletune):
    """What `tune` printed, by operator."""
    program = shlex.join([sys.executable, str(MODEL), "npu"])
    found = tiletune("tune", *SUBJECTS["built-in"].named, *OFFLINE, *BUDGET)
    found += tiletune("tune", "--run", program, *OFFLINE, *BUDGET)
    return {one["op"]: one for one in found}


@pytest.fixture(scope="module")
def server(database, host, tuned):
    """It has none of the user's code."""
    with running_server(database, env=host("server")) as running:
        yield running


@pytest.fixture(scope="module")
def running_model(host, server):
    settings = os.environ | host("model") | {"TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_URL": server.url}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, MODEL], env=settings, **pipes) as process:

        def ask(action, argument=None):
            print(json.dumps([action, argument]), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply["result"]

        yield ask


@pytest.fixture
def model(running_model, server):
    """Asks the running model. It starts each test with a new dispatcher, and must end with no warning."""
    running_model("use", {"url": server.url, "refresh_seconds": 3600})
    yield running_model
    running_model("unfreeze")
    assert running_model("problems") == []


@pytest.fixture
def champion(server, subject, tuned):
    """As the REST API shows it. Afterwards it has the tuned config again, and no pin."""
    [found] = server.client.get("/v1/champions", params=subject.query).json()["items"]
    yield found
    restore(server, found)


def restore(server, champion):
    path = f"/v1/champions/{champion['id']}"
    if server.client.get(path).json() != champion:
        server.client.post(f"{path}/pin", json={"config": champion["config"]}).raise_for_status()
        server.client.post(f"{path}/unpin", json={}).raise_for_status()


@pytest.fixture(scope="module")
def measured(tiletune, server):
    """By operator: what `pin` said to its change, and then `pin --measure`. The pin is rolled back."""
    found = {}
    for one in SUBJECTS.values():
        command = "pin", *one.named, *one.flags
        refusal = tiletune(*command, "--url", server.url, status=2)
        pinned = tiletune(*command, "--measure", *OFFLINE, "--plugin", "model")
        server.client.post(f"/v1/champions/{pinned['id']}/rollback", json={"pin": False}).raise_for_status()
        found[one.op] = refusal, pinned
    return found


@pytest.fixture
def change(subject, measured):
    """Settings that can be pinned."""
    return subject.change
