"""The tuner's child is the user's own program, stopped at the call that is tuned."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
import torch

from tests.launchers.conftest import python_path
from tests.support.server import TILETUNE
from tests.support.standin.host import HERE, standin_host
from tiletune.backends.in_program import in_program
from tiletune.backends.selection import open_backend
from tiletune.core.config import Config
from tiletune.core.deadline import OutOfTime
from tiletune.core.errors import CannotCall
from tiletune.isolation import ChildCrash, ChildTimeout
from tiletune.launchers import operator, planning
from tiletune.launchers.calls import call_cache
from tiletune.launchers.programs import stopped
from tiletune.launchers.programs.decorated_calls import collect
from tiletune.operators.protocol import tunable_of
from tiletune.store import open_store
from tiletune.tuner.tune import tune

PROGRAM = Path(__file__).with_name("programs") / "stateful.py"
COMMAND = shlex.join([sys.executable, str(PROGRAM)])
TWO = Config(BT=2)


class Session:
    """The program has had its first run."""

    def __init__(self, backend, command, variables):
        self.backend, self.notes = backend, []
        collected = collect(command, None if backend.spec.device else backend.chip.name, variables)
        assert (collected.status, collected.problems) == (0, [])
        self.calls = {one.op: one for one in collected.calls}
        self.program = stopped.StoppedProgram(command, variables, 60, None, self.notes.append)

    def at(self, op):
        self.program.stop_at(self.calls[op])
        return self.calls[op]

    def run(self, function, *args, timeout=60):
        return planning.stand_in(self.backend.chip).call(function, *args, timeout=timeout)

    def candidates(self, op):
        return tunable_of(op).candidates(self.at(op), self.backend.chip)


def diary(word):
    return [line for line in Path("diary").read_text().splitlines() if line.startswith(word)]


def starts():
    return [int(line.split()[1]) for line in diary("started")]


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    operator._known.cache_clear()
    with contextlib.ExitStack() as stack:

        def begin(command, kind=None, variables=None, behaviour=None, **options):
            stack.enter_context(call_cache.scratch())
            variables = variables or {}
            if kind:
                host = stack.enter_context(standin_host(tmp_path, kind))
                path = python_path(os.pathsep.join([str(HERE / f"{kind}_site"), str(HERE.parents[2])]))
                monkeypatch.setenv("PYTHONPATH", path)
                monkeypatch.setattr("tiletune.backends.registry.BackendSpec.require", lambda spec: None)
                variables |= {"TRITON_INTERPRET": "0"}
            name = {None: "offline", "npu": "msprof", "cuda": "cuda"}[kind]
            made = Session(stack.enter_context(open_backend(name, **options)), command, variables)
            if kind:
                made.host = host
                host.behave(**(behaviour or {}))
            stack.enter_context(in_program(made.backend, made.program))
            return made

        yield begin
    assert not [pid for pid in starts() if Path(f"/proc/{pid}").exists()]


def test_one_more_run_serves_every_call_and_tuning_leaves_no_trace_in_it(session, capfd):
    one = session(f"{COMMAND} npu")
    early = one.at("early")
    assert one.run(os.getpid) == starts()[1]
    assert (len(diary("captured")), len(diary("state"))) == (2, 1)
    assert one.run(torch.is_inference_mode_enabled) and one.run(signal.alarm, 0) == 0
    assert one.backend.check(early, [TWO]) == [None]
    one.run(exec, "import os, random, torch; random.seed(1); torch.manual_seed(1); os.environ['TUNER'] = ''")

    for op in ("late", "in_backward"):
        assert one.backend.check(one.at(op), [TWO]) == [None]
        [launch] = tunable_of(op).requests(one.calls[op], TWO, one.backend.chip)
        # Only the launcher has the program's default dtype.
        assert (launch.arguments["Y"].dtype, one.run(torch.get_default_dtype)) == ("fp16", torch.float32)
    first, second = diary("state")
    assert (first, len(starts()), len(diary("ended")), one.notes) == (second, 2, 1, [])
    assert "".join(capfd.readouterr()).count("the program's own output") == 1


def test_a_program_that_cannot_run_again_is_imported_and_its_launchers_exception_is_shown(session):
    one = session(f"{COMMAND} npu once")
    line = 1 + next(at for at, text in enumerate(PROGRAM.read_text().splitlines()) if "assert " in text)
    for op in ("early", "late"):
        with pytest.raises(CannotCall) as error:
            one.candidates(op)
        assert f"its launcher raises AssertionError: call start_up() first ({PROGRAM}:{line})" in str(
            error.value
        )
    assert len(starts()) == len(one.notes) == 2
    assert "exit status 1 before that call. Its last line was: the output folder exists" in one.notes[0]


@pytest.mark.slow
def test_it_starts_afresh_for_a_call_that_has_passed_and_after_a_crash_or_a_timeout(session):
    # Outside the virtual environment, tiletune is not installed.
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), sysconfig.get_path("purelib")])
    one = session(f"PYTHONPATH={shlex.quote(path)} {shlex.join([sys._base_executable, str(PROGRAM)])} npu")
    assert TWO in one.candidates("late") and TWO in one.candidates("early") and len(starts()) == 3
    with pytest.raises(ChildCrash):
        one.run(os.abort)
    with pytest.raises(ChildTimeout):
        one.run(time.sleep, 60, timeout=0.2)
    assert one.backend.check(one.at("early"), [TWO]) == [None]
    assert (len(starts()), len(diary("ended")), one.notes) == (5, 1, [])


@pytest.mark.slow
def test_a_program_that_hangs_the_second_time_is_held_to_the_budget_and_to_its_own_limit(
    session, monkeypatch
):
    one = session(f"{COMMAND} npu hangs")
    one.at("early")
    one.program.deadline = time.monotonic() + 1
    with pytest.raises(OutOfTime):
        one.run(os.getpid)
    one.program.deadline, one.program.first_run_seconds = None, 0.25
    monkeypatch.setattr(stopped, "REACH_SECONDS", 0.25)
    assert one.run(os.getpid) not in starts()
    assert "it did not come to that call within 1 s" in one.notes[0]


@pytest.mark.slow
def test_of_several_processes_one_is_stopped_and_the_others_wait(session):
    test = f"import runpy\ndef test(): runpy.run_path({str(PROGRAM)!r})['main']('npu')\n"
    Path("test_it.py").write_text(test)
    pytest_ = (
        f"{shlex.quote(sys.executable)} -m pytest -q -W error::UserWarning -p no:cacheprovider test_it.py"
    )
    one = session(f"{pytest_} & {pytest_}; wait")
    assert TWO in one.candidates("early")
    patience = time.monotonic() + 60
    while len(diary("captured")) < 4 and time.monotonic() < patience:
        time.sleep(0.1)
    assert one.backend.check(one.at("early"), [TWO]) == [None]
    assert (len(diary("captured")), len(diary("state"))) == (4, 2)
    assert one.backend.check(one.at("late"), [TWO]) == [None]
    assert (len(starts()), one.notes) == (4, [])


@pytest.mark.slow
def test_on_an_npu_the_program_is_checked_traced_and_watched(session):
    one = session(f"{COMMAND} npu:0", "npu", {"ASCEND_RT_VISIBLE_DEVICES": "2"}, device=2)
    with open_store() as store:
        for op in ("early", "late"):
            result = tune(one.at(op), one.backend, store)
            assert (result.champion.config, result.champion.time_us, result.notes) == (TWO, 12, ())
            assert result.champion.host_time_us > 0
    assert {trace["mask"] for trace in one.host.traces} == {"2"}
    # The first run, and copies for the device, for host times and for the stand-in.
    assert (len(starts()), one.notes) == (4, [])


@pytest.mark.slow
def test_on_a_gpu_the_program_is_timed_and_starts_again_after_a_fault(session):
    one = session(f"{COMMAND} cuda:0", "cuda", behaviour={"by_tile_rows": {"4": "abort"}})
    crashed, timed = one.backend.measure(one.at("early"), [Config(BT=4), TWO], 1)
    assert (crashed.rejection.cause, timed.time_us, len(starts()), one.notes) == ("crash", 12, 3, [])


@pytest.mark.slow
def test_a_program_that_chooses_another_device_is_not_timed(session):
    one = session(f"ASCEND_RT_VISIBLE_DEVICES=3 {COMMAND} npu:0", "npu")
    with pytest.raises(CannotCall, match="call start_up"):
        one.candidates("early")
    assert "it has npu-3 with" in one.notes[0] and "tiletune has npu-0" in one.notes[0]


@pytest.mark.slow
def test_a_profiler_that_fails_under_the_programs_mask_gets_its_own_process_back(session):
    behaviour = {"fault": "no_file", "times": 1}
    one = session(f"{COMMAND} npu:0", "npu", {"ASCEND_RT_VISIBLE_DEVICES": "2"}, behaviour, device=2)
    one.at("early")
    one.backend.probe()
    assert "cannot be timed under the program's ASCEND_RT_VISIBLE_DEVICES" in one.notes[0]
    assert ([trace["mask"] for trace in one.host.traces], len(starts())) == (["2", None], 1)


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "op"])
def test_a_plugin_sets_up_each_process_that_runs_the_launcher(tmp_path, monkeypatch, method):
    """The plugin is not the module that holds the launcher."""
    monkeypatch.chdir(PROGRAM.parent)
    arguments = ["tune", "early", "--shape", "8x16", "--dtype", "fp32", "--plugin", "starts_up", "--json"]
    with standin_host(tmp_path, "npu") if method else contextlib.nullcontext():
        if method:
            monkeypatch.setenv("PYTHONPATH", python_path(f"{HERE / 'npu_site'}{os.pathsep}{HERE.parents[2]}"))
        flags = ["--method", method] if method else ["--chip", "910B3"]
        done = subprocess.run([*TILETUNE, *arguments, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["counts"]["measured"] == 3
