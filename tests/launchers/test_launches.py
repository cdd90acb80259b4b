import importlib.util
import json
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from tests.launchers.programs import launch_helpers
from tests.support.fake_host.host import UPSTREAM_TRITON, AscendHost
from tests.support.fake_host.launches import watch
from tests.support.fake_host.process import on_the_host, with_a_process
from tiletune.compiler.compiled import Compiled
from tiletune.compiler.screen import compiler_for, verdict_of
from tiletune.core.chips import find_chip
from tiletune.core.results import Verdict
from tiletune.core.triton_release import Release, installed
from tiletune.launchers.recording import recording
from tiletune.operators.request import Pointer

TESTS = Path(__file__).parents[1]


@triton.jit
def add_up(x, OUT):
    tl.atomic_add(OUT, tl.sum(x))


@triton.heuristics({"HAS_BIAS": lambda arguments: arguments["Bias"] is not None})
@triton.jit(do_not_specialize=[3])
def fill(Out, Bias, value, n, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr = 4, then: tl.constexpr = None):
    x = launch_helpers.halved(tl.full([BLOCK], 2, tl.float32) * value)
    tl.store(Out + tl.arange(0, BLOCK), x, tl.arange(0, BLOCK) < n)
    if then is not None:
        then(x, Out)


def recorded(launch, run=False):
    launches = []
    with recording(launches.append, run):
        launch()
    return launches


def test_a_launch_is_described_beneath_its_wrappers():
    out = torch.zeros(5, dtype=torch.bfloat16)
    [launch] = recorded(
        lambda: fill[lambda meta: (meta["BLOCK"], 3, 2)](out[1:], None, 7.0, n=1, multibuffer=False)
    )
    request = pickle.loads(pickle.dumps(launch.request))
    assert request.arguments == {
        **{"Out": Pointer("bf16", 1, 8, aligned=False), "Bias": None, "value": 7.0, "n": 1},
        **{"HAS_BIAS": False, "BLOCK": 4, "then": None},
    }
    assert (request.grid, request.inner_axes, request.options) == (24, (3, 2), {"multibuffer": False})
    assert request.parameters() == ("Out", "value", "n")
    assert request.functions == ((__file__, "fill"), (launch_helpers.__file__, "halved"))
    file, line = launch.location.split(":")
    assert "fill[lambda meta" in Path(file).read_text().splitlines()[int(line) - 1]
    assert not out.any() and not request.uses_atomics


def test_a_function_as_an_argument_is_part_of_the_kernel():
    out = torch.zeros(4)
    [launch] = recorded(lambda: fill[1,](out, None, 1.0, 4, then=add_up, multibuffer=True), run=True)
    assert out.tolist() == [5, 1, 1, 1]
    assert launch.request.uses_atomics and (__file__, "add_up") in launch.request.functions
    assert "0x" not in repr(launch.request.arguments)


def test_what_tells_compiles_apart():
    def request(out, grid=(4, 2), n=4, **options):
        return recorded(lambda: fill[grid](out, None, 1.0, n, **options), run=True)[0].request

    def code_hash(request):
        return verdict_of([(request, Compiled(Verdict(code_hash="same")))]).code_hash

    whole = torch.zeros(8)
    plain = request(whole)
    alike = [request(whole.to("meta")), request(whole[4:], n=1), request(whole, grid=(2, 4))]
    unlike = [
        request(whole[1:]),
        request(whole.to("meta")[1:]),
        request(whole.bool()),
        request(whole, BLOCK=3),
    ]
    assert {one.specialisation() for one in alike} == {plain.specialisation()}
    assert plain.specialisation() not in {one.specialisation() for one in unlike}
    assert code_hash(plain) != code_hash(alike[2])
    without_inert = compiler_for(find_chip("910B3")).without_inert_options
    inert = without_inert(request(whole, num_warps=8, num_stages=3, multibuffer=True))
    assert inert == without_inert(plain) != replace(inert, options={"multibuffer": False})
    assert without_inert(request(whole, num_stages=1)) != inert


def test_an_edit_to_a_helper_or_a_constant_is_another_compile(tmp_path):
    def specialisation(index, old="", new=""):
        text = Path(launch_helpers.__file__).read_text().replace(old, new)
        (path := tmp_path / f"{index}.py").write_text(
            f"{text}\n@triton.jit\ndef kernel(X): halved(tl.load(X))\n"
        )
        spec = importlib.util.spec_from_file_location("generated", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return recorded(lambda: module.kernel[1,](torch.zeros(1)))[0].request.specialisation()

    assert specialisation(0) == specialisation(1)
    assert (
        len({specialisation(2), specialisation(3, "0.5", "0.25"), specialisation(4, "* HALF", "+ HALF")}) == 3
    )


def test_recordings_nest_and_keep_to_their_thread():
    outs, outer = torch.zeros(4, 4), []
    before = dict(vars(type(fill.fn))), triton.JITFunction.run
    with recording(outer.append, run=True):
        assert len(recorded(lambda: fill[1,](outs[0], None, 1.0, 4), run=True)) == len(outer) == 1
        assert len(recorded(lambda: fill[1,](outs[1], None, 1.0, 4))) == len(outer) == 1
        assert recorded(lambda: fill[0, 5](outs[1], None, 1.0, 4), run=True) == []
        model = threading.Thread(target=lambda: fill[1,](outs[2], None, 1.0, 4))
        assert recorded(lambda: (model.start(), model.join())) == []
    assert outs[:, 0].tolist() == [1, 0, 1, 0]
    assert (dict(vars(type(fill.fn))), triton.JITFunction.run) == before


def test_a_kept_kernel_is_recorded_again_and_runs_afterwards():
    """As FlagGems' libentry keeps what the first launch returns."""
    out, launches = torch.zeros(4), []
    with recording(launches.append, run=False):
        kept = fill[1,](out, None, 1.0, 4, multibuffer=False)
        kept[1, 1, 1](out, None, 1.0, 4)
    assert launches[0].request == launches[1].request and not out.any()
    kept[1, 1, 1](out, None, 3.0, 2)
    assert out.tolist() == [3, 3, 0, 0]


def test_a_missing_argument_is_named():
    with pytest.raises(TypeError, match=r"fill: missing .* 'n'"):
        recorded(lambda: fill[1,](torch.zeros(4), None, 1.0))


@pytest.mark.parametrize("release", ["ascend", "upstream"])
def test_a_rebuilt_kernel_has_tritons_cache_key_of_the_original(release, tmp_path, tmp_path_factory):
    if not UPSTREAM_TRITON.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "`make test` installs upstream Triton for this"
        )
    upstream = {"PYTHONPATH": str(UPSTREAM_TRITON), "TRITON_INTERPRET": "0", "TRITON_BACKENDS_IN_TREE": "1"}
    env = AscendHost(tmp_path_factory).environment if release == "ascend" else upstream
    program = TESTS / "launchers" / "programs" / "on_a_device.py"
    subprocess.run([sys.executable, program, release, tmp_path / "facts"], env=os.environ | env, check=True)
    facts = json.loads((tmp_path / "facts").read_text())
    assert len(set(facts["keys"])) == len(set(facts["binaries"])) == 1
    if release == "ascend":
        from_the_kernel, from_a_kept_binary = facts["requests"]
        assert from_the_kernel == from_a_kept_binary


@pytest.fixture
def host(tmp_path_factory):
    yield from with_a_process(AscendHost(tmp_path_factory))


@pytest.mark.slow
@pytest.mark.skipif(installed() is not Release.ASCEND_3_6, reason="only triton-ascend 3.6 merges programs")
@on_the_host
def test_a_kept_kernel_with_merged_programs_is_recorded_and_not_launched(host):
    from tests.launchers.programs.scaled_rows import scale_kernel

    x = torch.ones(4096, 64)
    values = x, x.clone(), None, 4096, 0.5, 64, 1
    kept = scale_kernel[4096,](*values)
    assert type(kept).__name__ == "BatchKernel"
    launches = []
    with recording(launches.append, run=False):
        scale_kernel[4096,](*values)
        assert not watch(lambda: kept[4096, 1, 1](*values)).launches
    assert launches[0].request == launches[1].request
