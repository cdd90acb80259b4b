import json
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest
import triton

from tests.launchers.conftest import python_path
from tests.launchers.test_check_run import PEERS
from tiletune.core.chips import find_chip
from tiletune.core.errors import InputError
from tiletune.launchers.programs.autotuners import install_stand_in
from tiletune.launchers.programs.command import run_program
from tiletune.launchers.programs.launches import find_launches
from tiletune.operators.processes import new_interpreter

PYTHON = shlex.quote(sys.executable)
PROGRAM = Path(__file__).with_name("programs") / "uses_the_npu.py"
TESTS = PROGRAM.read_text() + PROGRAM.with_name("uses_graphs.py").read_text()
HOOK = """
import sys
from tiletune.launchers import recording

def note(folder):
    with (folder / "hooked").open("a") as file:
        print("torch_npu" in sys.modules, file=file)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "hook.py").write_text(HOOK)
    (folder / "sitecustomize.py").write_text("OWN = True")
    (folder / "torch_npu.py").write_text("raise ImportError('libhccl.so: this one needs CANN')")
    return folder


def run(folder, arguments, chip="910b3"):
    (folder / "hooked").write_text("")
    command = f"cd {folder} && PYTHONPATH={shlex.quote(python_path('.'))} {PYTHON} {arguments}"
    status = run_program(command, chip, "hook:note", folder)
    return status, (folder / "hooked").read_text().split()


@pytest.fixture(scope="module")
def results(folder):
    assert run(folder, f"{PROGRAM} results.json") == (0, ["True"])
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("name", re.findall(r"^def (test_\w+)", TESTS, re.MULTILINE))
def test_a_program(results, name):
    assert results[name] == "ok", results[name]
    assert results["triton"] == triton.__file__


def test_a_process_without_torch_is_left_alone(folder, monkeypatch, capfd):
    monkeypatch.setenv("TILETUNE_URL", "http://127.0.0.1:1")
    code = (
        "import os, sys, sitecustomize; "
        "print(sitecustomize.OWN, {'torch', 'tiletune'} & set(sys.modules), [os.environ['TILETUNE_URL']]); "
        "sys.exit(7)"
    )
    assert run(folder, f"-c {shlex.quote(code)}") == (7, [])
    assert capfd.readouterr() == ("", "True set() ['http://127.0.0.1:1']\n")


def test_a_command_keeps_the_hook_and_its_quoted_text(folder, capfd):
    code = "import os; print(os.environ['PYTHONPATH'].split(':')[1:], ' PYTHONPATH=x')"
    assert run(folder, f'-c "{code}"') == (0, [])
    assert capfd.readouterr().err == f"{python_path('.').split(':')}  PYTHONPATH=x\n"


def test_the_hook_waits_for_a_part_of_tiletune_that_imports_torch(folder):
    code = "import tiletune.operators.request, pathlib; assert pathlib.Path('hooked').read_text()"
    assert run(folder, f"-c {shlex.quote(code)}", chip=None) == (0, ["False"])


def test_an_empty_command_is_refused(folder):
    with pytest.raises(InputError, match="needs a command"):
        run_program(" ", None, "hook:note", folder)


@pytest.mark.slow
@pytest.mark.parametrize("interpret", [True, False])
def test_an_autotuner_picks_the_fastest_config_that_fits_or_else_its_first(interpret, capfd):
    command = f"{PYTHON} {PROGRAM.with_name('tunes_itself.py')} {'' if interpret else '--skipped'}"
    found = find_launches(command, "910b3", interpret, {})
    assert (found.status, capfd.readouterr().err.splitlines()[-1]) == (0, "picked 1024 131072 1024")
    trials = {one.request.arguments["BLOCK"]: one.is_trial for one in found.launches}
    assert trials == {65536: True, 2: True, 16: True, 1024: False, 131072: False}


@pytest.mark.slow
def test_an_autotuner_picks_alike_in_the_tuners_child():
    with closing(new_interpreter(find_chip("910b3"), install_stand_in)) as child:
        code = "__import__('tests.launchers.programs.tunes_itself', fromlist=['']).picked(65536, 2, 16, 1024)"
        assert child.call(eval, code, timeout=300) == 1024


@pytest.mark.slow
@pytest.mark.skipif(not PEERS.is_dir(), reason="`make test` installs FlagGems for this")
def test_flaggems_keeps_no_pick_of_the_tuners_child(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAGGEMS_CACHE_DIR", str(tmp_path))
    code = f"""
import sys, torch, triton
sys.path.append({str(PEERS)!r})
from flag_gems.utils import libtuner
from tests.launchers.programs.tunes_itself import double
x = torch.ones(64, device="npu")
libtuner([triton.Config({{"BLOCK": tile}}) for tile in (16, 1024)], ["n"])(double)[4,](x, x, 64)
assert x.sum() > 64
"""
    with closing(new_interpreter(find_chip("910b3"), install_stand_in)) as child:
        child.call(exec, code, {}, timeout=300)
    assert not list(tmp_path.rglob("*.db"))
