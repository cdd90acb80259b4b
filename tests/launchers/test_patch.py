"""`tiletune patch` after `tune --run` on a package that nobody edited."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.launchers.conftest import python_path
from tests.support.records import store_champion
from tests.support.server import TILETUNE, running_server

CHIP = "Ascend910B3"
LAUNCHERS = "ladder", "heuristic", "own_configs"
PROGRAM = """\
import sys
import torch
import torch_npu
from theirs import norms

for rows in map(int, sys.argv[2:]):
    for name in sys.argv[1].split(","):
        x = torch.randn(rows, 64, device="npu")
        y = getattr(norms, name)(x)
        torch.testing.assert_close(y[0] if name == "ladder" else y, torch.nn.functional.normalize(x))
"""


@dataclass
class Project:
    folder: Path
    database: Path
    champions: list | None = None

    def run(self, *arguments, folder=None, **variables):
        env = os.environ | {"TILETUNE_DATABASE_URL": f"sqlite:///{self.database}", **variables}
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        command = [*TILETUNE, *map(str, arguments)]
        return subprocess.run(command, cwd=folder or self.folder, env=env, capture_output=True, text=True)

    def files(self):
        return {one: one.read_bytes() for one in self.folder.rglob("*") if one.is_file()}

    def patched_copy(self, target, diff):
        shutil.copytree(self.folder, target)
        subprocess.run(["patch", "-p1"], input=diff, text=True, cwd=target, check=True, capture_output=True)
        return target


def program(names, *rows):
    return " ".join([sys.executable, "model.py", ",".join(names), *map(str, rows)])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched")
    made = Project(folder / "project", folder / "tuned.db")
    shutil.copytree(Path(__file__).with_name("programs") / "theirs", made.folder / "theirs")
    (made.folder / "model.py").write_text(PROGRAM)
    done = made.run("tune", "--run", program(LAUNCHERS, 48), "--chip", CHIP, "--trials", "4", "--json")
    assert done.returncode == 0, done.stderr
    made.champions = json.loads(done.stdout)
    return made


def launched(project, folder, rows):
    done = project.run("check", "--run", program(LAUNCHERS, rows), "--chip", CHIP, "--json", folder=folder)
    assert done.returncode == 0, done.stderr
    return {(one["kernel"], one["config"]["BT"], one["autotune_trial"]) for one in json.loads(done.stdout)}


@pytest.mark.slow
def test_the_patched_package_runs_the_new_tiles_inside_their_ranges_only(project, tmp_path):
    before = project.files()
    refused = project.run("patch")
    assert (refused.returncode, refused.stdout) == (2, "") and "--allow-estimates" in refused.stderr
    done = project.run("patch", "--allow-estimates", "-o", tmp_path / "tuned.diff", folder=tmp_path)
    assert (done.returncode, done.stdout, project.files()) == (0, "", before), done.stderr
    diff = (tmp_path / "tuned.diff").read_text()
    assert diff.startswith("--- a/theirs/norms.py\n") and "tiletune" not in diff
    words = " ".join(diff.replace("\n+", " ").replace("#", " ").split())
    assert "times as fast. An estimate" in words and "saves the autotuner's trials" in words
    copy = project.patched_copy(tmp_path / "copy", diff)
    tiles = {one["op"]: one["config"]["BT"] for one in project.champions}
    kernels = dict(zip(LAUNCHERS, ("one_tile", "with_heuristics", "autotuned"), strict=True))
    assert tiles["ladder"] < 32 and tiles["heuristic"] < 32
    assert launched(project, copy, 48) == {(kernels[name], tile, False) for name, tile in tiles.items()}
    outside = launched(project, copy, 97)
    assert {one[:2] for one in outside} == {*((one, 32) for one in kernels.values()), ("autotuned", 2)}


@pytest.mark.slow
def test_a_changed_launcher_and_a_tampered_champion_are_left_out(project):
    source = project.folder / "theirs" / "norms.py"
    before, database = source.read_text(), project.database.read_bytes()
    try:
        source.write_text("# A new comment.\n" + before.replace("min(BT, 64)", "min(BT, 16)"))
        with closing(sqlite3.connect(project.database)) as connection, connection:
            config = json.dumps({"BT": "__import__('os').abort()"})
            connection.execute("UPDATE champions SET config = ? WHERE op = 'heuristic'", [config])
            connection.execute(
                "UPDATE champions SET target_key = replace(target_key, 'ascendnpu', ?)", [r"\nabort()#"]
            )
        done = project.run("patch", "--allow-estimates")
    finally:
        source.write_text(before)
        project.database.write_bytes(database)
    assert done.returncode == 1, done.stderr
    assert "theirs.norms:ladder is left out: its source has changed" in done.stderr
    assert "a patch holds only numbers" in done.stderr
    assert done.stdout.count("+def _tuned_") == 1 and "+def _tuned_own_configs" in done.stdout
    assert "abort(" not in done.stdout


@pytest.mark.slow
def test_a_served_patch_gets_the_champions_and_keeps_them_fresh(project, tmp_path):
    done = project.run("patch", "--served")
    assert done.returncode == 0, done.stderr
    assert not [one for one in done.stdout.splitlines()[2:] if one.startswith("-")]
    copy = project.patched_copy(tmp_path / "copy", done.stdout)
    served = Project(copy, Path(shutil.copy(project.database, tmp_path)))
    with running_server(f"sqlite:///{served.database}") as server:
        settings = {"TILETUNE_URL": server.url, "TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_CHIP": CHIP}
        env = os.environ | settings | {"PYTHONPATH": python_path(copy)}
        ran = subprocess.run(
            [sys.executable, "-c", SERVED, *LAUNCHERS], env=env, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        assert json.loads(ran.stdout) == {one["op"]: one["config"]["BT"] for one in project.champions}
        demand = server.client.get("/v1/demand", params={"chip": CHIP}).json()
    assert {one["op"] for one in demand["items"]} == set(LAUNCHERS)
    night = served.run(
        "nightly", "--backend", "offline", "--chip", CHIP, "--plugin", "theirs.norms", "--json"
    )
    report = json.loads(night.stdout)
    assert (night.returncode, report["problems"]) == (0, []), night.stderr
    assert report["counts"]["retime"]["done"] == len(LAUNCHERS)


def test_only_undecorated_launchers_are_patched_and_bad_flags_are_refused(tiletune, store, tmp_path):
    store_champion(store)
    for flags, message in [
        (["-o", tmp_path / "tuned.diff"], "Built in, decorated or tuned elsewhere: rms_norm"),
        (["-o", tmp_path / "absent" / "tuned.diff"], "is no folder"),
        (["--cann", "7.0"], "no supported release"),
        (["--chip", "910X"], "unknown chip"),
    ]:
        done = tiletune("patch", *flags)
        assert (done.status, done.out) == (2, "") and message in done.err, done.err
    assert not list(tmp_path.rglob("*.diff"))


SERVED = f"""
import json, sys
from tiletune import runtime, standin
standin.install("{CHIP}")
import torch
from theirs import norms
from tiletune.launchers.recording import recording

tiles = {{}}
for name in sys.argv[1:]:
    getattr(norms, name)(torch.randn(48, 64))
    runtime.dispatcher_for("{CHIP}").refresh()
    with recording(lambda one: tiles.update({{name: one.request.arguments["BT"]}}), run=True):
        getattr(norms, name)(torch.randn(48, 64))
assert "libcst" not in sys.modules
print(json.dumps(tiles))
"""
