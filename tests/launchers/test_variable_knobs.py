"""Knobs that are no keyword parameters: where their values take effect."""

import ast
import textwrap
from unittest import mock

import pytest
import torch

import tiletune
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.kernel_hash import kernel_hash
from tiletune.launchers import decorated
from tiletune.launchers.knobs import sites, tiles
from tiletune.launchers.knobs.rewriting import with_knobs
from tiletune.launchers.recording import recording

with mock.patch("triton.runtime.autotuner.driver"):  # An autotuner asks for its timer when it is defined.
    from tests.launchers.programs.theirs import kernels, norms

X = torch.randn(48, 64, generator=torch.Generator().manual_seed(0))


def launched(function, *args):
    launches = []
    with recording(launches.append, run=True):
        result = function(*args)
    [request] = [one.request for one in launches if not one.is_trial]
    return request, result


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        (norms.unpacked, {"height": 4, "programs": 12}),
        (norms.literal, {"BT": 4, "programs": 12}),
        (norms.literal, {"many_tiles.BT": 4, "many_tiles.programs": 12, "one_tile.BT": 8}),
        (norms.constant, {"ROWS": 4}),
        (norms.through_a_helper, {"tile": 4}),
        (norms.own_configs, {"BT": 4}),
        (norms.heuristic, {"BT": 4}),
        (norms.wrapped, {"BT": 4}),
    ],
)
def test_the_grid_follows_a_knob_and_the_function_stays_as_it_was(function, settings):
    request, result = launched(with_knobs(function, settings), X)
    assert (request.arguments["BT"], request.arguments["BLOCK"], request.grid) == (4, 64, 12)
    torch.testing.assert_close(result, torch.nn.functional.normalize(X))
    if function is not norms.own_configs:
        assert launched(function, X)[0].arguments["BT"] == 32


def test_an_option_reaches_the_launch_and_a_method_keeps_its_private_names():
    request, _ = launched(with_knobs(norms.Norm.forward, {"BT": 4, "multibuffer": False}), norms.Norm(), X)
    assert (request.arguments["BT"], request.options["multibuffer"]) == (4, False)


def test_a_returned_size_keeps_the_launchers_own_value():
    request, (_, returned) = launched(with_knobs(norms.ladder, {"BT": 96}), X)
    assert (request.arguments["BT"], returned) == (96, 32)


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("BT = 8; use(BT)", [1]),
        ("if a: BT = 8\nelse: BT = 4\nif BT > a: BT = a\nuse(BT)", [3]),
        ("if a:\n BT = 8\n use(BT)\nelse:\n BT = 4\n use(BT)", [2, 5]),
        ("BT = 8\nBT, grid = fit(BT)\nuse(BT, grid)", [1]),
        ("BT = 8\nuse(BT)\nBT = 4\nuse(BT)", [1, 3]),
        ("BT = 64\nwhile BT * a > 9: BT //= 2\ngrid = lambda: BT", [2]),
        ("with a:\n for b in a:\n  BT = b\n  use(BT)", [3]),
    ],
)
def test_a_variable_is_set_after_its_rule_and_before_its_first_use(body, lines):
    [function] = ast.parse(f"def launcher(a):\n{textwrap.indent(body, ' ')}").body
    assert [one.lineno - 1 for one in sites.variable(function, "BT").after] == lines


@pytest.mark.parametrize(
    ("keeping", "is_knob"),
    [
        ("CACHE[a] = BT", False),
        ("grid = (a // BT,)\nif a not in CACHE: CACHE[a] = grid", False),
        ("CACHE.setdefault(a, a // BT)", False),
        ("global LAST\nLAST = BT", False),
        ("STATE.tasks = a // BT", False),
        ("a.grids[len(a)] = 9 // BT", False),
        ("a.grids.setdefault(len(a), BT)", False),
        ("STATE.tile = BT", True),
        ("CACHE[a] = a", True),
        ("options = {}\noptions['BT'] = BT", True),
        ("a[:] = empty(a // BT).sum()", True),
    ],
)
def test_a_variable_that_later_calls_would_see_is_no_knob(keeping, is_knob):
    body = textwrap.indent(f"BT = 8\n{keeping}\nuse(BT)", " ")
    assert bool(sites.variable(ast.parse(f"def launcher(a):\n{body}").body[0], "BT")) == is_knob


def test_only_constants_that_shape_a_tile_are_tile_sizes():
    assert tiles.tile_parameters(kernels.many_tiles) == ["BT", "BLOCK"]
    assert (tiles.looping_axes(kernels.many_tiles), tiles.looping_axes(kernels.one_tile)) == ({0}, set())


def test_tunable_takes_a_local_variable():
    tiletune.tunable({"BT": (4, 8), "multibuffer": (True, False)}, name="by_local")(norms.ladder)
    function = decorated.functions["by_local"]
    assert function.default({"x": X}) == {"BT": "default", "multibuffer": "default"}
    request, _ = launched(function.invoke, {"x": X}, Config(BT=8, multibuffer="default"))
    assert (request.arguments["BT"], request.grid, "multibuffer" in request.options) == (8, 6, False)
    assert function.as_keywords({"BT": 8}) == {}, "a compiled graph cannot pass it"
    with pytest.raises(InputError, match=r"unknown parameter.*BTT.*BT"):
        tiletune.tunable({"BTT": (4, 8)}, name="misspelt")(norms.ladder)


def test_our_decorator_on_a_method_leaves_its_hash(tmp_path):
    source = "import tiletune\nclass Norm:\n{}    def forward(self, x, BT=1): return x\n"
    hashes = set()
    for number, line in enumerate(["", "    @tiletune.tunable({'BT': [2]}, name='first')\n"]):
        (file := tmp_path / f"file{number}.py").write_text(source.format(line))
        exec(compile(file.read_text(), file, "exec"), scope := {"__name__": file.stem})
        tiletune.tunable({"BT": [2]}, name=f"hashed{number}")(scope["Norm"].forward)
        hashes.add(kernel_hash(f"hashed{number}"))
    assert len(hashes) == 1
