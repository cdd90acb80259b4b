"""The hook of a program under `--run` beside other import hooks, and libraries that are built for the NPU."""

import shlex
import subprocess
import sys

import pytest

from tiletune.launchers.programs.command import run_program

PYTHON = shlex.quote(sys.executable)
PRELUDE = """
import builtins, importlib, importlib.util as util, sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder

class Wrapping:
    '''Asks the other finders, and wraps what they find, as wrapt does.'''
    busy = False
    def __init__(self, wrap):
        self.wrap = wrap
    def find_spec(self, name, path=None, target=None):
        if name == "torch" and not self.busy:
            self.busy = True
            spec = util.find_spec(name)
            spec.loader, self.busy = self.wrap(spec.loader), False
            return spec

class Slotted:
    __slots__ = ("create_module", "exec_module")
    def __init__(self, loader):
        self.create_module, self.exec_module = loader.create_module, loader.exec_module

def by_hand(spec):
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
"""
WAYS = {
    "first": "sys.meta_path.insert(0, PathFinder); import torch",
    "replaced": "sys.meta_path = [BuiltinImporter, FrozenImporter, PathFinder]; import torch",
    "wrapping": "sys.meta_path.insert(0, Wrapping(Slotted)); import torch",
    "lazy finder": "sys.meta_path.insert(0, Wrapping(util.LazyLoader)); import torch",
    "lazy recipe": "s = util.find_spec('torch'); s.loader = util.LazyLoader(s.loader); torch = by_hand(s)",
    "__import__": "builtins.__import__ = lambda *a, **k: importlib.__import__(*a, **k); import torch",
    "by hand": "torch = by_hand(PathFinder.find_spec('torch')); import triton",
    "pytest": "import pytest; pytest.main(['-qq', '--noconftest', 'test_one.py']); import torch",
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Frameworks that take no time to import."""
    folder = tmp_path_factory.mktemp("tiny")
    files = {
        "torch/__init__.py": "from . import nn\nhooked = []",
        "torch/nn.py": "",
        "triton.py": "",
        "hook.py": "import torch\nnote = lambda folder: torch.hooked.append(1)\nfail = lambda folder: 1 / 0",
        "test_one.py": "import pytest\npytest.register_assert_rewrite('torch')\nimport torch",
    }
    (folder / "torch").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def run(folder, code, hook="hook:note", chip=None):
    command = f"cd {folder} && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -c {shlex.quote(code)}"
    return run_program(command, chip, hook, folder)


@pytest.mark.parametrize("way", WAYS)
def test_the_hook_runs_once_however_torch_is_imported(tiny, way, capfd):
    assert run(tiny, f"{PRELUDE}\n{WAYS[way]}\nassert torch.hooked == [1]") == 0
    assert "tiletune" not in capfd.readouterr().err


def test_a_process_that_escapes_the_hook_says_so(tiny, capfd):
    assert run(tiny, f"{PRELUDE}\nby_hand(PathFinder.find_spec('torch'))") == 0
    assert "launches are missed: it loaded torch or Triton past" in capfd.readouterr().err


def test_a_failure_of_the_hook_is_told_though_the_program_swallows_it(tiny, capfd):
    assert run(tiny, "try: import torch\nexcept Exception: pass", "hook:fail") == 0
    assert "launches are missed: ZeroDivisionError" in capfd.readouterr().err


SOURCE = """
extern "C" int needed();
extern "C" int launch() { return needed(); }
const char *registered[] = {"ours", "inferred", "scale(Tensor x,\\n   float by=1.0) -> Tensor",
    "scale.out(Tensor x, *, Tensor(a!) out) -> ()", "fused_shift(Tensor x) -> Tensor",
    "own(Tensor x) -> Tensor"};
"""
USER = """
import ctypes, unittest, torch
raises = unittest.TestCase().assertRaisesRegex
x = torch.ones(3)

import ext
from ext import Config, launch
class Derived(Config):
    other: Config | None
for call, name in ((launch, "launch"), (Derived, "Config"), (Config.make, "Config")):
    with raises(AttributeError, f"{name} in .*/ext.so has no stand-in.* needs libascendcl.so"):
        call()

library = ctypes.CDLL("./libops.so", mode=ctypes.RTLD_GLOBAL)
library.launch.restype = ctypes.c_int
with raises(AttributeError, "launch in ./libops.so .* needs libtorch_npu.so"):
    library.launch()

torch.ops.load_library("libops.so")
torch.library.register_fake("ours::scale")(lambda x, by=1.0: x.new_empty(7))
metas = torch.library.Library("ours", "IMPL")
metas.impl("shift", lambda x: x.new_empty(8), "Meta")
ours = torch.ops.ours
assert (len(ours.scale(x.to("meta"))), len(ours.shift(x.to("meta")))) == (7, 8)
assert ours.scale.out and not hasattr(ours, "absent")
for name in ("scale", "shift", "inferred"):
    with raises(AttributeError, f"torch.ops.ours.{name} in .*so has no stand-in"):
        getattr(ours, name)(x)

assert torch.ops.theirs.own
torch.library.define("theirs::own", "(Tensor x, int n) -> Tensor")
torch.library.impl("theirs::own", "PrivateUse1", lambda x, n: x * n)
assert torch.ops.theirs.own(x, 2).tolist() == [2, 2, 2]

for name, cause in (("other", "libother.so: cannot open"), ("broken", "file too short")):
    with raises(ImportError, cause):
        __import__(name)
    with raises(OSError, cause):
        ctypes.CDLL(f"./{name}.so")
for name in ("./absent.so", "libascendcl.so"):
    with raises(OSError, "cannot open"):
        ctypes.CDLL(name)
assert ctypes.CDLL("libc.so.6")["abs"](-2) == 2
"""


@pytest.mark.slow
def test_a_library_for_the_npu_fails_only_when_it_is_called(tmp_path):
    def build(name, source, *flags):
        command = ["g++", "-O2", "-shared", "-fPIC", "-o", name, "-xc++", "-", "-L.", *flags]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    for name, needed in (("ext.so", "ascendcl"), ("libops.so", "torch_npu"), ("other.so", "other")):
        build(f"lib{needed}.so", 'extern "C" int needed() { return 1; }')
        build(name, SOURCE, f"-l{needed}")
        (tmp_path / f"lib{needed}.so").unlink()
    (tmp_path / "broken.so").write_text("short")
    assert run(tmp_path, USER, "builtins:id", "910b3") == 0
