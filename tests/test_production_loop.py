"""From a running model to the tuner and back, with the real server, compiler and example plugin."""

import json
import os
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import TILETUNE, running_server
from tests.support.snapshots import eventually

CHIP = "Ascend910B3"
TOKEN = "a-client-token-for-the-test"
EXAMPLE = Path(__file__).parents[1] / "examples" / "l2_norm"

MODEL = """
import json, sys
import torch
import tiletune.nn, tiletune.runtime
from tiletune_l2_norm.kernel import l2_norm

torch.manual_seed(0)
torch.set_grad_enabled(False)
model = torch.nn.Sequential(torch.nn.RMSNorm(256), torch.nn.Linear(256, 64))
torch.nn.init.normal_(model[0].weight)
x = torch.randn(2, 60, 256)
expected = torch.nn.functional.normalize(model(x), dim=-1)
tiletune.nn.swap_norms(model)
for _ in sys.stdin:
    with tiletune.runtime.trace() as calls:
        error = (l2_norm(model(x)) - expected).abs().max().item()
    ran = {call.workload.op: [call.match, call.source, dict(call.config)] for call in calls}
    print(json.dumps([error, ran]), flush=True)
"""


@contextmanager
def running_model(env):
    """Yields a function that runs one step, checks its result, and says what each operator ran."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", MODEL], env=os.environ | env, **pipes) as process:

        def step():
            print(file=process.stdin, flush=True)
            error, ran = json.loads(process.stdout.readline())
            assert error < 1e-5
            return ran

        yield step
    assert process.returncode == 0


def installed_example(folder):
    """A PYTHONPATH on which the example is found as pip would leave it, with its entry point."""
    points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    record = folder / "tiletune_l2_norm-0.1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: tiletune-l2-norm\nVersion: 0.1.0\n")
    for group, entries in points.items():
        lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
        (record / "entry_points.txt").write_text("\n".join(lines))
    return os.pathsep.join([str(folder), str(EXAMPLE), *filter(None, [os.environ.get("PYTHONPATH")])])


def test_a_running_model_switches_to_the_champions_of_its_own_demand(sqlite_url, tmp_path):
    shared = {"PYTHONPATH": installed_example(tmp_path), "TILETUNE_CLIENT_TOKEN": TOKEN}
    settings = {"TILETUNE_CHIP": CHIP, "TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_REFRESH_SECONDS": "0.5"}
    with (
        running_server(sqlite_url, env=shared) as server,
        running_model(shared | settings | {"TILETUNE_URL": server.url}) as step,
    ):
        server.client.headers["Authorization"] = f"Bearer {TOKEN}"

        def demand():
            items = server.client.get("/v1/demand", params={"chip": CHIP}).json()["items"]
            return {item["workload"]: item["calls"] for item in items}

        for _ in range(3):
            assert [match for match, *_ in step().values()] == ["default", "default"]
        eventually(lambda: demand() == {"rms_norm fp32 128x256": 3, "l2_norm fp32 128x64": 3})

        flags = [
            "--chip",
            CHIP,
            "--backend",
            "offline",
            "--trials",
            "3",
            "--plugin",
            "tiletune_l2_norm",
            "--json",
        ]
        tuned = json.loads(subprocess.check_output([*TILETUNE, "tune", "--demand", *flags], cwd=EXAMPLE))
        champions = {one["op"]: ["exact", "estimate", one["config"]] for one in tuned}
        assert champions.keys() == {"rms_norm", "l2_norm"}

        eventually(lambda: step() == champions)
        assert "/torch/" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        server.process.terminate()
        server.process.wait()
        assert step() == champions
