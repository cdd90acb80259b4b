"""From one decorator to a champion that the program runs, with the real compiler and a real service."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launchers.conftest import python_path
from tests.support.server import TILETUNE, running_server

PROGRAM = Path(__file__).with_name("programs") / "their_model.py"
CHIP = "Ascend910B3"
WITH_A_STAND_IN = (
    f"from tiletune import standin; standin.install('{CHIP}');"
    f"import runpy, sys; sys.path.append({str(PROGRAM.parent)!r});"
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


def in_production(url, folder, *arguments):
    """On another host, which has none of the tuner's files."""
    settings = {"TILETUNE_URL": url, "TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", WITH_A_STAND_IN, PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_from_a_program_to_the_service_and_from_demand_to_a_worker(
    tiletune, postgres_url, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("TILETUNE_DATABASE_URL", postgres_url)
    assert tiletune("migrate").status == 0
    command = shlex.join([sys.executable, str(PROGRAM), "80", "1024", "labels"])
    tuned = tiletune("tune", "--run", command, "--chip", CHIP, "--json")
    assert tuned.status == 0, tuned.err
    plain, labelled = tuned.json
    assert (plain["op"], plain["shape"]) == ("l2_norm", [80, 1024])
    assert labelled["attrs"] == {"cores": 40, "labels": "int64:1"}
    assert (plain["default_config"], plain["default_time_us"]) == ({"BT": 64}, None)
    assert "the default config was rejected: ub_overflow" in plain["notes"][0]
    assert plain["config"]["BT"] in (2, 4) and "does not name" not in caplog.text + tuned.err

    # As for `tune`, the attributes that the call decides can be left out.
    named = "l2_norm", "--shape", "80x1024", "--dtype", "bf16", "--chip", CHIP, "--json"
    [benched] = tiletune("bench", *named).json
    assert [one["config"] for one in benched["results"]] == [{"BT": 64}, labelled["config"]]
    assert tiletune("check", *named, "--config", "BT=2").json[0]["attrs"] == labelled["attrs"]
    assert tiletune("history", *named).json[0]["attrs"] == labelled["attrs"]

    with running_server(postgres_url) as server:
        query = {"op": "l2_norm", "chip": CHIP, "dtype": "fp16", "shape": "80x1024", "allow_estimates": True}
        assert "cores (the usual, not 40)" in server.client.get("/v1/configs/best", params=query).text
        best = server.client.get("/v1/configs/best", params=query | {"attr": "cores=40"})
        assert best.json()["config"] == plain["config"]
        assert tiletune("pin", *named, "--url", server.url).json["attrs"] == labelled["attrs"]
        assert in_production(server.url, tmp_path / "model", 80, 1024) == [f"BT={plain['config']['BT']}"]
        assert in_production(server.url, tmp_path / "model", 100, 256, "labels") == ["BT=64"] * 2

        untuned = server.client.get("/v1/demand", params={"chip": CHIP, "untuned_for": "estimate"}).json()
        wanted = [{name: one[name] for name in ("op", "dtype", "shape", "attrs")} for one in untuned["items"]]
        wanted = sorted((one for one in wanted if one["shape"][1] == 256), key=lambda one: one["shape"])
        assert [one["shape"] for one in wanted] == [[100, 256], [128, 256]]
        for one in wanted:
            assert server.client.post("/v1/jobs", json={**one, "chip": CHIP, "backend": "offline"}).is_success
        arguments = ["worker", "--backend", "offline", "--chip", CHIP, "--plugin", PROGRAM.stem]
        settings = {"TILETUNE_CACHE_DIR": str(tmp_path / "worker"), "PYTHONPATH": python_path(PROGRAM.parent)}
        with subprocess.Popen([*TILETUNE, *arguments], env=os.environ | settings) as worker:
            try:
                refused, done = tiletune("jobs", "follow", 1, 2, "--url", server.url, "--json").json
            finally:
                worker.terminate()
    assert refused["status"] == "failed" and "labels is int64 and may hold indexes" in refused["error"]
    assert done["status"] == "succeeded", done["error"]
    assert done["result"]["time_us"] < done["result"]["default_time_us"]


def test_a_program_without_a_decorated_call_says_so(tiletune):
    nothing, failing = (tiletune("tune", "--run", command, "--json") for command in ("true", "exit 3"))
    assert (nothing.status, failing.status) == (2, 1)
    assert "made no call to tune" in nothing.err and "exit status 3 before any call" in failing.err
    assert tiletune("tune", "rms_norm", "--run", "true").status == 2
