"""Nothing that a `--run` program started outlives it, however it ends."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.server import TILETUNE
from tiletune.launchers.programs.command import run_program

PYTHON = shlex.quote(sys.executable)
PROGRAMS = Path(__file__).with_name("programs")
RUNNER = (
    "import pathlib, sys; from tiletune.launchers.programs.command import run_program;"
    "run_program(sys.argv[1], None, 'builtins:id', pathlib.Path())"
)
STOPS = [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]


class Ranks:
    def __init__(self, folder):
        self.folder = folder
        self.script = f"{PROGRAMS / 'ranks.py'} {folder}"
        # One has a session of its own, and the other has lost its parent too.
        self.detached = f"setsid {PYTHON} {self.script} & (setsid {PYTHON} {self.script} &)"
        self.both_started = f'until [ "$(ls {folder} | wc -l)" = 2 ]; do sleep 0.05; done'

    def started(self):
        return [int(path.stem) for path in self.folder.glob("*.pid")]

    def alive(self):
        return [pid for pid in self.started() if Path(f"/proc/{pid}").exists()]

    def stop(self, command, number):
        """Signal the command's process group as a terminal does, once two ranks run."""
        # A shell's background job, which the tests may be, ignores Ctrl-C.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(command, process_group=0, env=os.environ | {"TMPDIR": str(self.folder)})
        signal.signal(signal.SIGINT, previous)
        with process:
            until(lambda: len(self.started()) == 2 or process.poll() is not None, 240)
            os.killpg(process.pid, number)
        assert len(self.started()) == 2
        if number == signal.SIGKILL:
            until(lambda: not self.alive(), 20)
        return process.returncode


def until(condition, seconds):
    patience = time.monotonic() + seconds
    while not condition() and time.monotonic() < patience:
        time.sleep(0.05)


@pytest.fixture
def ranks(tmp_path_factory):
    made = Ranks(tmp_path_factory.mktemp("ranks"))
    yield made
    for pid in made.alive():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 3", 3), ("kill -9 0", 137)])
def test_a_program_that_ends_leaves_nothing_behind(ranks, tmp_path, ending, status):
    command = f"{ranks.detached}; {ranks.both_started}; {ending}"
    ended_with = run_program(command, None, "builtins:id", tmp_path)
    assert (len(ranks.started()), ranks.alive(), ended_with) == (2, [], status)


def test_a_program_gets_its_signals_as_from_a_shell(tmp_path):
    for name in ("TERM", "PIPE"):
        status = run_program(f"kill -{name} $$", None, "builtins:id", tmp_path)
        assert status == 128 + signal.Signals[f"SIG{name}"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_program_ends_with_the_process_that_ran_it(ranks, number):
    ranks.stop([sys.executable, "-c", RUNNER, f"{ranks.detached}; wait"], number)
    assert ranks.alive() == []


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), STOPS)
def test_the_ranks_of_torchrun_end_with_the_command(ranks, number, status):
    torchrun = f"{PYTHON} -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    command = [*TILETUNE, "tune", "--run", f"{torchrun} {ranks.script}", "--chip", "910B3"]
    assert (ranks.stop(command, number), ranks.alive()) == (status, [])


def test_the_time_budget_stops_a_program_that_hangs(tiletune, ranks):
    tiletune("tune", "--run", "true", "--chip", "910B3")  # So that no import takes the budget.
    done = tiletune("tune", "--run", f"{ranks.detached}; sleep 60", "--chip", "910B3", "--time-budget", 8)
    assert (done.status, ranks.alive()) == (1, [])
    assert "used up its half of the time budget before any call to tune" in done.err


@pytest.mark.slow
def test_the_calls_of_a_program_that_was_stopped_are_tuned(tiletune):
    command = f"{PYTHON} {PROGRAMS / 'their_model.py'} 8 64; sleep 600"
    done = tiletune("tune", "--run", command, "--chip", "910B3", "--time-budget", 90, "--trials", 1, "--json")
    assert done.status == 0 and "used up its half of the time budget" in done.err, done.err
    assert [one["op"] for one in done.json] == ["l2_norm"]
