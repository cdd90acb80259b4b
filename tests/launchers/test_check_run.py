import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tiletune.core.triton_release import Release, installed

PYTHON = shlex.quote(sys.executable)
PROGRAMS = Path(__file__).with_name("programs")
FAULTY = PROGRAMS / "with_faults.py"
ROOT = Path(__file__).parents[2]
PEERS = ROOT / ".peer-kernels"
# Each compile worker takes seconds to start.
WITH_ONE_WORKER = (
    "from tiletune.compiler import screen; screen.MAX_PROCESSES = 1; import tiletune.cli.main as m; m.main()"
)


@pytest.fixture(autouse=True)
def _one_worker(monkeypatch):
    monkeypatch.setattr("tiletune.compiler.screen.MAX_PROCESSES", 1)


def place(comment, file=FAULTY):
    [line] = [n for n, text in enumerate(file.read_text().splitlines(), 1) if text.endswith(f"# {comment}")]
    return f"{file}:{line}"


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """In a process of its own, to see which stream each line goes to."""
    folder = tmp_path_factory.mktemp("ir")
    flags = ["--run", f"{PYTHON} {FAULTY}", "--chip", "910B3", "--json", "--save-ir", folder]
    done = subprocess.run(
        [sys.executable, "-c", WITH_ONE_WORKER, "check", *flags], capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stdout, done.stderr
    done.rows, done.folder = json.loads(done.stdout), folder
    done.at = lambda comment: [row for row in done.rows if row["location"] == place(comment)]
    return done


def test_each_distinct_launch_of_every_process_is_listed_once(faults):
    comments = ["fits", "tuned", "tuned", "does not compile", "scalar", "overflows"]
    assert [row["location"] for row in faults.rows] == list(map(place, comments))
    assert "the program's own output\nthe kernel ran: True" in faults.stderr
    assert "error: the program ended with exit status 1. Any launch" in faults.stderr
    assert (faults.folder / "0-scale" / "module.hivm.opt.mlir").is_file()


def test_buffers_and_scalar_loops(faults):
    [fits], [scalar] = faults.at("fits"), faults.at("scalar")
    assert (fits["kernel"], fits["config"], fits["grid"]) == (
        "scale",
        {"N": 1024, "BT": 2, "POWER": 2},
        [3, 1, 1],
    )
    assert (fits["fits"], fits["multibuffer"], fits["scalar_fallback"]) == (True, True, False)
    assert 2 * 2 * 1024 * 4 <= fits["ub_bytes"] < fits["ub_capacity_bytes"]
    assert scalar["fits"] and scalar["scalar_fallback"]
    assert [(one["kind"], one["severity"]) for one in scalar["findings"]] == [("scalar_loop", "warning")]
    assert fits["findings"] == []


def test_an_autotuners_configs_are_launches_of_their_own(faults):
    tuned = faults.at("tuned")
    assert [(row["options"]["num_warps"], row["autotune_trial"]) for row in tuned] == [(2, False), (8, True)]


def test_an_overflow_names_the_arguments_at_fault(faults):
    [row] = faults.at("overflows")
    assert (row["fits"], row["cause"]) == (False, "ub_overflow") and row["ub_bytes"] >= 64 * 1024 * 4
    # The older releases of CANN need room for two buffers.
    assert row["at_fault"] == [
        {"name": "N", "value": 1024, "fits_at": 256},
        {"name": "BT", "value": 64, "fits_at": 16},
        {"name": "multibuffer", "value": True, "fits_at": None},
    ]
    assert "A lower N may change the results" in row["findings"][0]["message"]


def test_a_kernel_that_cannot_run_still_gets_its_verdict(faults):
    [row] = faults.at("does not compile")
    assert row["cause"] == "compile_error" and place("the mistake") in row["reason"]
    assert "incompatible dimensions" in row["interpreter_error"]
    assert "the interpreter could not run mistaken" in faults.stderr


def test_a_pytest_suite_with_its_kernels_skipped(tiletune, tmp_path):
    suite = PROGRAMS / "their_suite.py"
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest --noconftest -p no:cacheprovider {suite}"
    done = tiletune("check", "--run", f"{command} > {tmp_path}/out", "--skip-kernels")
    assert "3 passed" in (tmp_path / "out").read_text()
    assert done.status == 1 and "error" not in done.err
    # 3.6 folds a large grid onto the cores, unless the kernel has atomics.
    refused = {"too many with atomics": "count"}
    if installed() is Release.ASCEND_3_2:
        refused["too many programs"] = "fill"
    for comment, kernel in refused.items():
        assert f"{Path(place(comment, suite)).name}: {kernel}: compile_error: the grid has 90000" in done.out
    assert re.search("multi_buffer (is neither a parameter|was specified but unrecognised)", done.out)
    assert (
        f"4 distinct launches (fits: {3 - len(refused)}, does not compile: {1 + len(refused)})." in done.out
    )


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--run", "true"], 1, "no process of the command was seen to import torch"),
        (["--run", "kill -9 $$"], 1, "(SIGKILL)"),
        (["--run", "exit 3"], 1, "exit status 3."),
        (["--run", ""], 2, "--run needs a command"),
        (["--run", "true", "rms_norm"], 2, "leave out OP"),
        (["--run", "true", "--chip", "910B"], 2, "names a family"),
        (["rms_norm", "--shape", "4x8", "--skip-kernels"], 2, "--skip-kernels needs --run"),
    ],
)
def test_a_run_that_checks_nothing_says_why(tiletune, flags, status, message):
    done = tiletune("check", *flags)
    assert (done.status, done.out) == (status, "") and message in done.err


@pytest.mark.slow
def test_other_projects_launchers_run_unedited_and_give_pytorchs_results(tiletune, tmp_path):
    if not PEERS.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs their wheels for this")
    program = ROOT / "benchmarks" / "peer_launchers.py"
    names = "liger.rms_norm liger.softmax fla.l2norm gems.log_softmax"
    command = f"PYTHONPATH={PEERS}:$PYTHONPATH {PYTHON} {program} {tmp_path / 'results'} 6x256 {names}"
    done = tiletune("check", "--run", command, "--json")
    results = json.loads((tmp_path / "results").read_text())
    assert results == dict.fromkeys(results, "ok") and len(results) == 4
    assert done.status == 0 and not any(row["interpreter_error"] for row in done.json)
    # Each is its project's Ascend kernel, and is placed at its launch and not in a wrapper.
    for row in done.json:
        file, line = row["location"].split(":")
        assert "ascend" in file.removeprefix(str(PEERS)), row
        assert "[" in Path(file).read_text().splitlines()[int(line) - 1], row
    assert len({row["kernel"] for row in done.json}) == 8
