"""What each release of triton-ascend makes of a launch's grid, and of what only a launch checks."""

from collections import Counter

import pytest
import torch
import triton
import triton.language as tl

from tests.support.releases import under_3_6
from tiletune.compiler.screen import Screen
from tiletune.compiler.work import work_by_program
from tiletune.core import triton_release
from tiletune.core.chips import find_chip
from tiletune.core.errors import HostError
from tiletune.launchers.recording import recording

CHIP = find_chip("910B3")
ROWS = 70_000
NOT_A_NUMBER = tl.constexpr(float("nan"))


@triton.jit
def copy_row(X, Y, N: tl.constexpr):
    places = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(Y + places, tl.load(X + places))


@triton.jit
def add_row(X, Y, N: tl.constexpr):
    tl.atomic_add(Y + tl.arange(0, N), tl.load(X + tl.program_id(0) * N + tl.arange(0, N)))


@triton.jit
def copy_masked(X, Y, N: tl.constexpr):
    places = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(Y + places, tl.load(X + places, mask=places < 65536), mask=places < 65536)


@triton.jit
def normalise_head(X, Y, N: tl.constexpr):
    start, columns = (tl.program_id(0) * 32 + tl.program_id(1)) * N, tl.arange(0, N)
    x = tl.load(X + start + columns)
    tl.store(Y + start + columns, x * tl.rsqrt(tl.sum(x * x) / N + 1e-6))


@triton.jit
def fill_with_nan(X, Y, N: tl.constexpr):
    tl.store(Y + tl.arange(0, N), tl.load(X + tl.arange(0, N)) + NOT_A_NUMBER)


@pytest.fixture(scope="module")
def screen():
    with Screen(CHIP) as screen:
        yield screen


def build(screen, kernel, rows, width):
    launches, x = [], torch.empty(rows, width, device="meta")
    with recording(launches.append, run=False):
        kernel[(rows,)](x, x, width)
    ((request, compiled),) = screen.compile([launches[0].request])
    return request, compiled


def loaded_bytes(request, compiled):
    return sum(work_by_program(compiled, request), Counter())["load_bytes"]


@pytest.mark.parametrize("setting", [None, "1"])
def test_a_large_grid_fits_where_it_is_folded_onto_the_cores(screen, monkeypatch, setting):
    if setting:
        monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", setting)
    request, compiled = build(screen, copy_row, ROWS, 1024)
    if setting or under_3_6():
        assert compiled.verdict.fits and compiled.blocks(request.axes) == CHIP.vector_cores
    else:
        assert "at most 65535 unless TRITON_ALL_BLOCKS_PARALLEL=1" in compiled.verdict.rejection.detail
    assert loaded_bytes(request, compiled) == ROWS * 1024 * 4


@pytest.mark.skipif(not under_3_6(), reason="3.2 folds any kernel, or none")
def test_a_kernel_with_atomics_is_not_folded(screen):
    assert build(screen, add_row, 65535, 1024)[1].verdict.fits
    assert (
        "at most 65535 of a kernel with atomics"
        in build(screen, add_row, ROWS, 1024)[1].verdict.rejection.detail
    )


def test_programs_that_the_compiler_merges_are_counted_once():
    with Screen(find_chip("950PR_9599")) as screen:
        request, compiled = build(screen, copy_masked, 4096, 16)
    assert compiled.axes(request.axes) == [256 if under_3_6() else 4096, 1, 1]
    assert loaded_bytes(request, compiled) == 4096 * 16 * 4


@pytest.mark.skipif(not under_3_6(), reason="the pass is new in 3.6")
def test_a_pass_that_fails_gives_its_reason_and_place(screen):
    detail = build(screen, normalise_head, 64, 128)[1].verdict.rejection.detail
    assert __file__ in detail and "graph-optimize failed to apply rewrite" in detail


def test_a_global_nan_is_refused_as_its_launch_would_be(screen):
    assert "Global variable NOT_A_NUMBER" in build(screen, fill_with_nan, 1, 64)[1].verdict.rejection.detail


def test_an_unknown_release_is_the_hosts_fault(monkeypatch):
    monkeypatch.setattr(triton_release, "package_version", lambda _: "3.9.0")
    monkeypatch.setattr(triton_release, "installed", triton_release.installed.__wrapped__)
    for on_host in (False, True):
        with pytest.raises(
            HostError, match=r"does not know triton-ascend 3\.9\.0.*install triton-ascend 3\.2 or"
        ):
            Screen(CHIP, on_host)
