"""What a plain patch does to a launcher's source, and which calls its condition lets through."""

import ast
import importlib.util
import itertools
import runpy
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tiletune.core.catalogue.spec import Code
from tiletune.core.chips import find_chip
from tiletune.core.config import Config
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.autograd_context import stand_in
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key
from tiletune.launchers.found import FoundLauncher
from tiletune.launchers.loading import live_calls
from tiletune.launchers.patches import trying
from tiletune.launchers.patches.conditions import condition_of
from tiletune.launchers.patches.diffs import path_in_diff, unified
from tiletune.launchers.patches.plain import patched
from tiletune.launchers.patches.plan import Case, Unwritable
from tiletune.launchers.patches.routes import choice_of
from tiletune.launchers.patches.served import Decoration, choices_for, decorated
from tiletune.launchers.patches.spelling import comment, literal
from tiletune.launchers.recording import recording

with mock.patch("triton.runtime.autotuner.driver"):  # An autotuner asks for its timer when it is defined.
    from tests.launchers.programs.theirs import kernels  # noqa: F401

CHIP = "Ascend910B3"
HEAD = """\
import torch
import triton

from tests.launchers.programs.theirs.kernels import autotuned, many_tiles, one_tile, with_heuristics

"""
X = torch.randn(48, 64, generator=torch.Generator().manual_seed(0))
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def npu(monkeypatch):
    device = SimpleNamespace(is_available=lambda: True, get_device_name=mock.Mock(return_value=CHIP))
    monkeypatch.setattr(torch, "npu", device, raising=False)
    return device


class File:
    """A module with a function `norm`, which is patched as if those configs had been tuned."""

    def __init__(self, folder, source):
        self.source = source if isinstance(source, bytes) else (HEAD + textwrap.dedent(source)).encode()
        self.folder, self.cases, self.expected = folder, [], {}
        self.module = self.load(self.source)
        self.launcher = FoundLauncher(self.module.norm, self.module.__name__, "x")
        self.launcher.register()

    def load(self, source):
        (path := self.folder / f"theirs_{next(_numbers)}.py").write_bytes(source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def tune(self, configs, *args, chip=CHIP, **kwargs):
        arguments = self.launcher.bind(args or (X,), kwargs)
        workload = self.workload = Key(self.launcher, arguments).workload
        call_cache.save(workload, describe(self.launcher, arguments).call)
        configs = {rows: Config(one) for rows, one in configs.items()}
        choices = [choice_of(workload, one, rows, rows, "cpu") for rows, one in configs.items()]
        ends = sorted({end for rows in configs for end in rows})
        condition = condition_of(workload, ends, next(iter(configs.values())), "cpu")
        self.cases.append(Case(chip, "1.50 times as fast.", condition, choices))
        self.expected[workload] = [trying.Expectation(rows, one, rows) for rows, one in configs.items()]
        return self

    def patch(self):
        self.after = patched(self.source, {trying.present_source(self.workload)[1]: self.cases})
        return self.load(self.after)

    def faults(self):
        found = (trying.launch_fault(one, self.after, self.expected, "cpu") for one in self.expected)
        return list(filter(None, found))


def launch_of(function, *args, **kwargs):
    launches = []
    with recording(launches.append, run=False):
        function(*args, **kwargs)
    return [one.request for one in launches if not one.is_trial][-1]


def tile_of(function, *args, **kwargs):
    return launch_of(function, *args, **kwargs).arguments["BT"]


LAUNCH = "one_tile[(triton.cdiv(len(x), BT),)](x, x.clone(), *x.shape, BT=BT, BLOCK=64)"
BY_TILE = "lambda meta: (triton.cdiv(len(x), meta['BT']),)"
PLACES = {
    "a ladder": f"def norm(x):\n if x.ndim > 2: BT = 8\n else: BT = 32\n {LAUNCH}",
    "one line": f"def norm(x): BT = 32; {LAUNCH}",
    "an unset variable": f"def norm(x):\n if x.ndim < 3:\n  BT = 32\n if x.ndim < 3:\n  {LAUNCH}",
    "an elif": f"def norm(x):\n if x.ndim > 2:\n  BT = 2\n  print(BT)\n elif len(x):\n  BT = 32\n {LAUNCH}",
    "a keyword": f"def norm(x, *, BT=32):\n 'Its docstring.'\n {LAUNCH}",
    "a constant": f"BT = 32\ndef norm(x):\n (lambda BT: BT)(1)\n {LAUNCH}",
    "a closure": f"def make(BT):\n def norm(x):\n  {LAUNCH}\n return norm\nnorm = make(32)",
    "taken names": f"rows = _chip_name = 0\ndef norm(x, width=3):\n tuned = BT = 32\n {LAUNCH}",
    "a literal": f"def norm(x):\n one_tile[{BY_TILE}](x, x.clone(), len(x), 64, 32, 64)",
    "a dictionary": f"def norm(x):\n one_tile[{BY_TILE}](x, x + 0, *x.shape, **dict(BT=32, BLOCK=64))",
    "a heuristic": f"def norm(x):\n with_heuristics[{BY_TILE}](x, x.clone(), *x.shape)",
    "an expression": f"def norm(x):\n str(with_heuristics[{BY_TILE}](x, x + 0, *x.shape))",
}


@pytest.mark.parametrize("source", PLACES.values(), ids=PLACES)
def test_a_tile_is_set_inside_its_range_and_the_grid_follows(tmp_path, source):
    file = File(tmp_path, source + "\n").tune({(2, 20): {"BT": 2}, (21, 48): {"BT": 4, "multibuffer": False}})
    norm = file.patch().norm
    seen = [launch_of(norm, torch.empty(rows, 64)) for rows in (1, 2, 20, 21, 48, 49)]
    assert [(one.arguments["BT"], one.grid) for one in seen] == [
        (32, 1),
        (2, 1),
        (2, 10),
        (4, 6),
        (4, 12),
        (32, 2),
    ]
    assert [one.options.get("multibuffer") for one in seen] == [None] * 3 + [False] * 2 + [None]
    assert not file.faults()
    assert b"tiletune" not in file.after


@pytest.mark.parametrize("grid", ["(4,)", "4,", "grid", "same(grid)", "function", "same(function)"])
def test_the_number_of_programs_replaces_the_first_axis(tmp_path, grid):
    source = f"""
        def norm(x):
            grid, same = (4, 1), lambda one: one
            function = lambda meta: (4,)
            many_tiles[{grid}](x, x.clone(), *x.shape, 32, 64)
        """
    file = File(tmp_path, source).tune({(8, 48): {"programs": 24}})
    assert [launch_of(file.patch().norm, X[:rows]).grid for rows in (7, 8)] == [4, 24]
    assert not file.faults()


def test_a_config_of_an_autotuner_passes_it_by(tmp_path):
    file = File(tmp_path, f"def norm(x):\n autotuned[{BY_TILE}](x, x.clone(), *x.shape)\n")
    norm, launches = file.tune({(8, 48): {"BT": 2}}).patch().norm, []
    with recording(launches.append, run=False):
        norm(X)
    assert [(one.request.arguments["BT"], one.is_trial) for one in launches] == [(2, False)]
    assert b"kernel = kernel.fn\n" in file.after


def test_a_tile_that_is_returned_keeps_the_launchers_value(tmp_path):
    source = f"def norm(x, go=True):\n if go:\n  BT = 32\n if go:\n  {LAUNCH}\n  return BT\n"
    norm = File(tmp_path, source).tune({(1, 48): {"BT": 4}}).patch().norm
    assert (tile_of(norm, X), norm(X), norm(X, False)) == (4, 32, None)


KEYED = f"""
    SCALE, LIMIT = 2, 7

    def limit():
        return LIMIT

    def norm(x, weight, shape, eps=1e-6, mode="a", bias=None, **more):
        BT, x = 32 + SCALE // 8 + limit() // 64, x.reshape(-1, x.shape[-1])
        {LAUNCH}
    """


def test_any_other_call_keeps_the_launchers_rule_and_none_raises(tmp_path, npu, monkeypatch):
    call = {"x": X.view(2, 24, 64), "weight": X[0].half(), "shape": (64,)}
    file = File(tmp_path, KEYED)
    file.module.LIMIT = 9
    module = file.tune({(2, 96): {"BT": 4}}, *call.values()).patch()
    assert tile_of(module.norm, **call) == 32
    module.LIMIT = 9
    for same in ({}, {"x": torch.empty(2, 1, 64)}, {"shape": [64]}, {"eps": 1e-6}, {"mode": "a"}):
        assert tile_of(module.norm, **call | same) == 4, same
    others = {
        "x": [X, X.view(4, 12, 64), X.view(2, 48, 32), call["x"].half(), torch.empty(2, 24, 128)[..., :64]],
        "weight": [None, 3, X[0], X[:2].half(), torch.empty(128).half()[::2], X[0].half().to_sparse()],
        "shape": [None, 64, (1, 64), torch.tensor([64])],
        "eps": [1e-5, None, torch.tensor(1e-6, dtype=torch.float64), X],
        "mode": ["A", X],
        "bias": [X[0], 0],
        "another": [1],
    }
    for name, value in ((name, one) for name, some in others.items() for one in some):
        assert tile_of(module.norm, **call | {name: value}) == 32, (name, value)
    with mock.patch.object(module, "SCALE", 3):
        assert tile_of(module.norm, **call) == 32
    assert npu.get_device_name.call_count == 1
    for device in (SimpleNamespace(is_available=bool), replace_name(npu, "Ascend910B4"), None):
        monkeypatch.setattr(torch, "npu", device) if device else monkeypatch.delattr(torch, "npu")
        module._chip_name.cache_clear()
        assert tile_of(module.norm, **call) == 32


def replace_name(npu, name):
    return SimpleNamespace(is_available=npu.is_available, get_device_name=lambda: name)


def test_only_a_tensor_that_is_changed_must_not_share_its_storage(tmp_path):
    source = """
        def norm(x, y, other):
            BT = 32
            one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=64)
        """
    norm = File(tmp_path, source).tune({(1, 48): {"BT": 4}}, X, X + 1, X + 2).patch().norm
    assert [tile_of(norm, *call) for call in ((X, X + 1, X), (X, X[:], X + 1))] == [4, 32]
    both = torch.randn(96, 64)
    norm = File(tmp_path, source).tune({(48, 48): {"BT": 4}}, both[:48], both[48:], None).patch().norm
    pairs = (both[:48], both[48:]), (both[48:], both[:48]), (X, X + 1), (both[:48], both[47:95])
    assert [tile_of(norm, *pair, None) for pair in pairs] == [4, 4, 4, 32]


def test_a_call_in_place_is_told_from_one_that_is_not(tmp_path):
    source = """
        def norm(x, other, out):
            BT = 32
            one_tile[(triton.cdiv(len(x), BT),)](x, out, *x.shape, BT=BT, BLOCK=64)
        """
    x, both = X + 0, torch.randn(49, 64)
    file = File(tmp_path, source).tune({(1, 48): {"BT": 4}}, x, X, x)
    calls = (x, X, x[:]), (x, X, X + 1), (x, X, X), (x, x, x), (both[:48], X, both[1:])
    assert [tile_of(file.patch().norm, *call) for call in calls] == [4, 32, 32, 32, 32]
    assert file.after.count(b"other.untyped_storage()") == 1


def test_a_backward_unpacks_its_saved_tensors_once_and_an_object_counts_by_its_attributes(tmp_path):
    source = f"""
        def norm(ctx, x, config):
            (y,), BT = ctx.saved_tensors, ctx.BT + config.more + getattr(config, "less", 0)
            {LAUNCH}
        """
    ctx, config = stand_in("Backward", {"saved_tensors": (X + 1,), "BT": 32}), SimpleNamespace(more=0)
    file = File(tmp_path, source)
    arguments = file.launcher.bind((ctx, X, config), {})
    with mock.patch.dict(live_calls, {Key(file.launcher, arguments).workload: (file.launcher, arguments)}):
        norm = file.tune({(48, 48): {"BT": 4}}, ctx, X, config).patch().norm
        assert not file.faults()
    assert tile_of(norm, ctx, X, config) == 4 and file.after.count(b".saved_tensors") == 1
    assert tile_of(norm, stand_in("Backward", {"saved_tensors": (X[:2],), "BT": 32}), X, config) == 32
    assert tile_of(norm, ctx, X, SimpleNamespace(more=32)) == 64
    assert tile_of(norm, ctx, X, SimpleNamespace(more=0, less=-16)) == 16


def test_widths_and_chips_share_what_they_have_in_common(tmp_path):
    file = File(tmp_path, KEYED)
    for width, tile, chip in ((64, 4, CHIP), (32, 8, CHIP), (32, 2, "Ascend910B4")):
        file.tune({(1, 48): {"BT": tile}}, X[:, :width].clone(), X[0, :width].clone(), (width,), chip=chip)
    norm = file.patch().norm
    assert [tile_of(norm, torch.empty(9, n), torch.empty(n), (n,)) for n in (64, 32, 16)] == [4, 8, 32]
    assert file.after.count(b"weight.shape == (width,)") == file.after.count(b"eps == 1e-06") == 1


@pytest.mark.parametrize("step", [1, -1])
def test_an_optional_argument_has_a_config_with_each_kind_of_value(tmp_path, step):
    file = File(tmp_path, f"def norm(x, bias, scale):\n BT = 32\n {LAUNCH}\n")
    calls = {2: (X[0], X[1]), 4: (None, X[1]), 8: (X[0], 0.5), 12: ((1, 2), 3), 16: (None, None)}
    for tile, others in list(calls.items())[::step]:
        file.tune({(1, 48): {"BT": tile}}, X + 0, *others)
    norm = file.patch().norm
    assert [tile_of(norm, X + 0, *others) for others in calls.values()] == list(calls)


def test_a_global_that_a_script_sets_between_two_calls_hides_neither(tmp_path):
    file = File(tmp_path, PLACES["a ladder"] + "\n").tune({(1, 48): {"BT": 2}})
    file.module.rows = file.module.width = 0
    norm = file.tune({(1, 48): {"BT": 4}}, X[:, :32].clone()).patch().norm
    assert (tile_of(norm, X), tile_of(norm, X[:, :32].clone())) == (2, 4)


def test_a_launcher_of_one_width_gets_about_a_dozen_lines(tmp_path):
    file = File(tmp_path, f"def norm(x, weight, eps=1e-6):\n BT = 32\n {LAUNCH}\n")
    file.tune({(1, 8): {"BT": 1}, (9, 20): {"BT": 2}, (21, 48): {"BT": 4}}, X, X[0] + 0).patch()
    own = file.after[file.after.index(b"def _tuned_norm") :]
    assert len([*filter(None, own.splitlines())]) - 3 <= 13 and b"except" not in own


@pytest.mark.slow
def test_a_compiled_graph_keeps_the_launchers_rule(tmp_path):
    source = f"def norm(x, go=True):\n BT = 32\n if go:\n  {LAUNCH}\n return x + BT\n"
    file = File(tmp_path, source)
    file.tune({(1, 48): {"BT": 4}}, X, False)
    norm = file.patch().norm
    assert torch.equal(norm(X, False), X + 4)
    assert torch.equal(torch.compile(norm, backend="eager", fullgraph=True)(X, False), X + 32)


def test_a_file_that_may_lack_triton_is_still_imported_without_it(tmp_path):
    source = f"import torch\ntry:\n import triton\n{textwrap.indent(HEAD, ' ')}"
    source += textwrap.indent(PLACES["a heuristic"], " ") + "\nexcept ImportError:\n norm = None\n"
    file = File(tmp_path, source.encode()).tune({(1, 48): {"BT": 4, "multibuffer": False}})
    assert tile_of(file.patch().norm, X) == 4
    with mock.patch.dict(sys.modules, triton=None):
        assert file.patch().norm is None


def test_a_call_of_two_families_may_get_the_config_of_either(tmp_path):
    file = File(tmp_path, f"def norm(x):\n BT, x = 32, x.view(-1, 64)\n {LAUNCH}\n")
    file.tune({(1, 48): {"BT": 4}}, X.view(1, 48, 64)).tune({(1, 48): {"BT": 2}}, X.view(48, 1, 64))
    norm = file.patch().norm
    assert [tile_of(norm, torch.empty(*shape, 64)) for shape in ((1, 9), (9, 1), (1, 1))] == [4, 2, 4]
    assert not file.faults()


LAID_OUT = """\
# -*- coding: latin-1 -*-
'''Caf\xe9.'''
from __future__ import annotations
from triton import cdiv
from tests.launchers.programs.theirs.kernels import one_tile


# About the launcher.
def norm(x):
\t# About the tile.
\t_, BT = '\xe9', 32   # Odd   spacing.
\tone_tile[(cdiv(len(x), BT),)](
\t\tx, x.clone(), *x.shape,
\t\tBT=BT, BLOCK=64,  # The last.
\t)
\treturn '\xe9\xe9', BT"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "tool", [["patch", "-p1", "--binary"], ["patch", "-p1"], ["git", "apply"]], ids=" ".join
)
def test_the_file_keeps_its_layout_and_both_tools_take_the_diff(tmp_path, ending, tool):
    file = File(tmp_path, LAID_OUT.replace("\n", ending).encode("latin-1"))
    assert file.tune({(1, 48): {"BT": 4, "multibuffer": False}}).patch().norm(X) == ("\xe9\xe9", 32)
    lines = file.after.decode("latin-1").split(ending)
    assert [one for one in LAID_OUT.split("\n") if one not in lines] == ["\treturn '\xe9\xe9', BT"]
    assert "\n" not in "".join(lines) and lines[lines.index("def norm(x):") - 1] == "# About the launcher."
    if not shutil.which(tool[0]):
        pytest.skip(f"there is no {tool[0]}")
    (target := tmp_path / "copy" / "a b" / "norm.py").parent.mkdir(parents=True)
    target.write_bytes(file.source)
    diff = unified(Path("a b/norm.py"), file.source, file.after)
    subprocess.run(tool, input=diff, cwd=tmp_path / "copy", check=True, capture_output=True)
    assert target.read_bytes() == file.after


def test_a_launch_that_outgrows_its_line_is_spread(tmp_path):
    source = """
        def norm(x):
            one_tile[(triton.cdiv(len(x), 32),)](x, x.clone(), len(x), x.shape[-1], BT=32, BLOCK=64)
        """
    file = File(tmp_path, source).tune({(1, 48): {"BT": 64, "multibuffer": False}})
    assert tile_of(file.patch().norm, X) == 64
    assert max(map(len, file.after.splitlines())) <= 100


def test_a_patch_that_launches_otherwise_or_computes_otherwise_is_caught(tmp_path):
    source = f"def norm(x, eps=0.5):\n BT, y = 32, x + 0\n {LAUNCH.replace('x.clone()', 'y')}\n return y\n"
    file = File(tmp_path, source).tune({(8, 48): {"BT": 4}})
    file.patch()
    good, names = file.after, set(vars(file.module))
    assert not file.faults() and not trying.output_fault(
        file.workload, good, Config(BT=4), find_chip(CHIP), "cpu"
    )
    for old, new, fault in [
        ('"BT": 4', '"BT": 2', "at 8 rows it does not launch as its champion does"),
        ("rows <= 48", "rows <= 49", "at 49 rows it does not launch as the original does"),
        ("eps == 0.5", "True", "with another eps"),
        (f'_chip_name() == "{CHIP}"', "True", "on another chip"),
    ]:
        file.after = good.replace(old.encode(), new.encode())
        assert fault in file.faults()[0]
    wrong = good.replace(b"return y", b"return y + 1")
    assert "3072 values differ" in trying.output_fault(
        file.workload, wrong, Config(BT=4), find_chip(CHIP), "cpu"
    )
    assert set(vars(file.module)) - names <= {"functools"}


def test_text_from_outside_stays_text(tmp_path):
    odd = "\"'\\\n{0}\u2028\xe9\x00 __own__\nraise SystemExit"
    file = File(tmp_path, KEYED).tune({(1, 48): {"BT": 4}}, X, None, (), mode=odd, **{odd: 1})
    file.cases = [replace(file.cases[0], comment=odd)]
    assert tile_of(file.patch().norm, X, None, (), mode=odd, **{odd: 1}) == 4
    assert not any(isinstance(one, ast.Raise) for one in ast.walk(ast.parse(file.after)))
    assert len(comment(odd, 0)) == 1
    for config in ({"BT": "print(1)"}, {"one_tile.x=print(1),y": 1}):
        with pytest.raises(Unwritable):
            file.tune({(1, 48): config}, X, None, ())
    with pytest.raises(Unwritable):
        literal(type("Number", (int,), {"__repr__": lambda _: "print(1)"})(1))


@pytest.mark.parametrize(
    ("module", "file", "packages", "expected"),
    [
        ("__main__", "model.py", [], "model.py"),
        ("space.ops.norm", "space/ops/norm.py", [], "space/ops/norm.py"),
        ("ops", "ops/__init__.py", ["ops"], "ops/__init__.py"),
        ("__main__", "top/ops/run.py", ["top", "top/ops"], "top/ops/run.py"),
        ("loaded.by_path", "folder/norm.py", [], "norm.py"),
    ],
)
def test_a_path_starts_at_the_top_level_package_or_script(tmp_path, module, file, packages, expected):
    for one in packages:
        (tmp_path / one).mkdir()
        (tmp_path / one / "__init__.py").touch()
    assert path_in_diff(Code(module, "norm", str(tmp_path / file))) == Path(expected)


def test_served_choices_hold_each_champion_and_stay_within_the_limit():
    configs = [Config(BT=4, multibuffer="default"), Config(BT=64, multibuffer="default")]
    tried = {"BT": [1, 2, 4, 8, 16, 32, 64], "multibuffer": [False, True]}
    assert choices_for(configs, tried) == {"BT": (2, 4, 8, 32, 64), "multibuffer": (False, True)}
    configs = [Config(dict.fromkeys("abcde", 3 * value)) for value in range(1, 6)]
    choices = choices_for(configs, dict.fromkeys("abcde", range(20)))
    assert reduce(int.__mul__, (len(one) + 1 for one in choices.values())) < 20_000
    assert all({3, 6, 9, 12, 15} <= set(one) for one in choices.values())


def test_the_decorator_goes_right_above_the_def():
    source = b"import torch\n\nclass Norm:\n    @staticmethod\n    def forward(ctx, x):\n        pass\n"
    choices = {"BT": tuple(range(20)), "kernel.multibuffer": (False, True)}
    after = decorated(source, {5: Decoration("norm_forward", "x", choices)})
    assert after.startswith(b"import torch\nimport tiletune\n") and max(map(len, after.splitlines())) <= 100
    first, ours = ast.parse(after).body[-1].body[0].decorator_list
    assert first.id == "staticmethod"
    assert ast.literal_eval(ours.args[0]) == {name: list(one) for name, one in choices.items()}


def test_a_custom_operator_with_postponed_annotations_takes_the_decorator(tmp_path):
    source = f"""from __future__ import annotations
{HEAD}
@torch.library.custom_op("theirs::postponed", mutates_args=())
def norm(x: torch.Tensor) -> torch.Tensor:
    BT = 32
    {LAUNCH}
    return x + 1
"""
    after = decorated(
        source.encode(), {ast.parse(source).body[-1].lineno: Decoration("postponed", "x", {"BT": (4,)})}
    )
    (file := tmp_path / "postponed.py").write_bytes(after)
    assert torch.equal(runpy.run_path(str(file))["norm"](X), X + 1)
