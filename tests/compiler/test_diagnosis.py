"""Why a launch is slow, from real compiles, and whether following the advice lowers its estimate."""

import inspect
import re
from dataclasses import replace

import pytest
import torch
import triton
import triton.language as tl

from tests.compiler.compilers import compiler
from tests.support.fake_host.host import cann  # noqa: F401
from tests.support.releases import under_3_6, with_separate_compiler
from tiletune.compiler.compiled import Compiled
from tiletune.compiler.diagnosis import Diagnosis, diagnose
from tiletune.compiler.screen import Screen
from tiletune.compiler.tile_arguments import tile_arguments
from tiletune.core.chips import find_chip
from tiletune.core.results import Rejection, Verdict
from tiletune.launchers.recording import recording
from tiletune.operators.protocol import tunable_of
from tiletune.tuner.suite import load_suite

CHIP = find_chip("Ascend910B3")


@triton.jit
def scale(x_ptr, y_ptr, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, 2 * tl.load(x_ptr + at, mask=at < N), mask=at < N)


@triton.jit
def softmax(x_ptr, y_ptr, M, N, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    cols = tl.arange(0, WIDTH)
    for tile in range(tl.program_id(0), tl.cdiv(M, ROWS), tl.num_programs(0)):
        rows = tile * ROWS + tl.arange(0, ROWS)
        at, mask = rows[:, None] * N + cols[None, :], (rows < M)[:, None] & (cols < N)[None, :]
        x = tl.load(x_ptr + at, mask=mask, other=float("-inf"))
        x = tl.exp(x - tl.max(x, 1)[:, None])
        tl.store(y_ptr + at, x / tl.sum(x, 1)[:, None], mask=mask)


@triton.jit
def rows_in_steps(x_ptr, y_ptr, M, N, STEP: tl.constexpr, ROUNDS: tl.constexpr):
    for row in range(tl.program_id(0), M, tl.num_programs(0)):
        for start in range(0, N, STEP):
            at = row * N + start + tl.arange(0, STEP)
            x = tl.load(x_ptr + at)
            for _ in tl.static_range(ROUNDS):
                x = tl.exp(x * x)
            tl.store(y_ptr + at, x)


@triton.jit
def _mixed(x_ptr, at, N):
    return tl.load(x_ptr + at * at % N)  # the gather


@triton.jit
def shuffle(x_ptr, y_ptr, N, BLOCK: tl.constexpr, GATHER: tl.constexpr):
    few = tl.arange(0, 16)
    tl.store(y_ptr + few, tl.load(x_ptr + few * few))
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, _mixed(x_ptr, at, N) if GATHER else tl.load(x_ptr + at))


@triton.jit
def scatter(x_ptr, y_ptr, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at * at % N, tl.load(x_ptr + at))


@triton.jit
def clear_tail(x_ptr, y_ptr, N, BLOCK: tl.constexpr, KIND: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at)
    limit = (x * 100).to(KIND)
    inside = limit < N  # the comparison
    tl.store(y_ptr + at, tl.where(inside, x, 0.0))


@pytest.fixture(scope="module")
def screen():
    with Screen(CHIP) as screen:
        yield screen


def built(screen, kernel, grid, **values):
    launches, x = [], torch.empty(values.get("M", 1) * values["N"], device="meta")
    with recording(launches.append, run=False):
        kernel[(grid,)](x, x, **values)
    ((request, compiled),) = screen.compile([launches[0].request])
    assert compiled.verdict.fits, compiled.verdict
    return request, compiled


def diagnosed(screen, kernel, grid, **values):
    return diagnose(*built(screen, kernel, grid, **values), CHIP)


def line_with(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"{__file__}:{first + next(index for index, line in enumerate(lines) if text in line)}"


def blocks(values):
    return triton.cdiv(values["N"], values["BLOCK"])


def tiles(values):
    return min(triton.cdiv(values["M"], values["ROWS"]), CHIP.vector_cores)


@pytest.mark.parametrize(
    ("kernel", "grid", "values", "argument", "gain"),
    [
        (scale, blocks, {"N": 1 << 22, "BLOCK": 128}, "BLOCK", 5),
        (softmax, tiles, {"M": 65536, "N": 64, "ROWS": 2, "WIDTH": 64}, "ROWS", 3),
        (softmax, tiles, {"M": 32, "N": 512, "ROWS": 32, "WIDTH": 512}, "ROWS", 1.3),
        (softmax, tiles, {"M": 8192, "N": 1040, "ROWS": 4, "WIDTH": 2048}, "WIDTH", 1.3),
        (rows_in_steps, lambda _: 40, {"M": 400, "N": 8192, "STEP": 128, "ROUNDS": 1}, "STEP", 3),
    ],
    ids=["a large grid", "small tiles", "idle cores", "padded lanes", "small steps"],
)
def test_the_advised_value_of_an_argument_lowers_the_estimate(screen, kernel, grid, values, argument, gain):
    before = diagnosed(screen, kernel, grid(values), **values)
    advised = re.match(rf"(?:Raise|Lower) {argument} from {values[argument]} to (\d+)", before.advice)
    assert advised, before
    values = {**values, argument: int(advised[1])}
    assert diagnosed(screen, kernel, grid(values), **values).estimate_us * gain < before.estimate_us


def test_advice_on_the_grid_and_on_double_buffering_lowers_the_estimate(screen):
    values = {"M": 4000, "N": 8192, "STEP": 4096, "ROUNDS": 2}
    best = diagnosed(screen, rows_in_steps, 40, **values)
    few = diagnosed(screen, rows_in_steps, 4, **values)
    assert (few.idle_cores, best.idle_cores) == (36, 0)
    assert few.advice.startswith("Start 40 programs in place of 4") and few.estimate_us > 3 * best.estimate_us
    in_turn = diagnosed(screen, rows_in_steps, 40, **values, multibuffer=False)
    assert "multibuffer=True" in in_turn.advice and in_turn.estimate_us > 1.15 * best.estimate_us


def test_programs_without_work_count_as_idle_cores_and_masked_rows_as_padding(screen):
    values = {"M": 2, "N": 64, "ROWS": 8, "WIDTH": 64}
    found = diagnosed(screen, softmax, 40, **values)
    assert (found.idle_cores, found.padded_share, found.bound) == (39, 0.75, "launch")
    assert found.advice.startswith("Shrink the grid from 40 to 1,")
    assert diagnosed(screen, softmax, 1, **values).estimate_us * 1.15 < found.estimate_us


def test_each_bound_is_told_apart_and_a_fast_launch_is_left_alone(screen):
    copy, heavy = (
        diagnosed(screen, rows_in_steps, 40, M=4000, N=8192, STEP=8192, ROUNDS=rounds) for rounds in (0, 12)
    )
    assert (copy.bound, copy.padded_share, copy.scalar_loop_location) == ("memory", 0, None)
    assert copy.memory_share == pytest.approx(
        8 * 4000 * 8192 / CHIP.bandwidth * 1e6 / copy.estimate_us, abs=0.001
    )
    assert "near the memory limit" in copy.advice
    assert heavy.bound == "vector" and "fewer operations" in heavy.advice
    # 3.6 folds a large grid onto the cores, which leaves its small transfers.
    light = diagnosed(screen, scale, 32768, N=1 << 22, BLOCK=128)
    assert light.bound == ("memory" if under_3_6() else "launch")


def test_the_costliest_scalar_loop_is_placed_at_its_line_in_a_helper(screen):
    slow, fast = (
        diagnosed(screen, shuffle, 40, N=81920, BLOCK=2048, GATHER=gather) for gather in (True, False)
    )
    assert (slow.bound, slow.scalar_loop_location) == ("scalar", line_with(_mixed, "the gather"))
    assert "tl.arange" in slow.advice and fast.estimate_us * 5 < slow.estimate_us
    assert slow.scalar_loop_location in " ".join(slow.sentences())
    assert fast.scalar_loop_location == line_with(shuffle, "few * few")


def test_a_scatter_is_not_told_to_use_larger_tiles(screen):
    assert "`tl.arange`" in diagnosed(screen, scatter, 640, N=81920, BLOCK=128).advice


def test_a_comparison_of_int64_is_placed_and_mended_by_a_cast(screen):
    slow, fast = (
        diagnosed(screen, clear_tail, 40, N=81920, BLOCK=2048, KIND=kind) for kind in (tl.int64, tl.float32)
    )
    assert slow.scalar_loop_location == line_with(clear_tail, "the comparison") and "fp32" in slow.advice
    assert fast.scalar_loop_location is None and fast.estimate_us * 3 < slow.estimate_us


def test_a_copy_of_a_kernel_in_another_folder_shares_the_compile_but_not_the_path(screen):
    request, _ = built(screen, shuffle, 40, N=81920, BLOCK=2048, GATHER=True)
    functions = tuple(replace(one, file="/elsewhere/copy.py") for one in request.source.functions)
    ((request, compiled),) = screen.compile(
        [replace(request, source=replace(request.source, functions=functions))]
    )
    line = line_with(_mixed, "the gather").rpartition(":")[2]
    assert diagnose(request, compiled, CHIP).scalar_loop_location == f"/elsewhere/copy.py:{line}"


@pytest.mark.slow
@with_separate_compiler
def test_the_oldest_compiler_gives_the_line_too():
    with compiler("1.0.0"), Screen(CHIP) as screen:
        found = diagnosed(screen, shuffle, 40, N=81920, BLOCK=2048, GATHER=True)
    assert found.scalar_loop_location == line_with(_mixed, "the gather")


@pytest.mark.slow
def test_a_host_gets_the_line_and_keeps_no_debug_binary(cann):  # noqa: F811
    with Screen(cann.chip, host_compiler=True) as screen:
        found = diagnosed(screen, shuffle, 40, N=81920, BLOCK=2048, GATHER=True)
    assert (found.bound, found.scalar_loop_location) == ("scalar", line_with(_mixed, "the gather"))
    assert len(list(cann.folder.rglob("*.npubin"))) == 1


def test_without_an_estimate_there_is_no_diagnosis(screen):
    request, compiled = built(screen, scale, 32768, N=1 << 22, BLOCK=128)
    rejected = replace(compiled, verdict=Verdict(Rejection("compile_error", "too many programs")))
    assert [diagnose(request, one, CHIP) for one in (rejected, Compiled(Verdict()))] == [None, None]


@triton.jit
def normalise(x_ptr, y_ptr, M, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    x = tl.load(x_ptr + at, rows < M, 0.0)
    tl.store(y_ptr + at, x * tl.rsqrt(tl.sum(x * x, 1))[:, None], rows < M)


@triton.jit
def centre_row(x_ptr, y_ptr, M, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(x_ptr + at)
    tl.store(y_ptr + at, tl.exp(x - tl.max(x, 0)))


@triton.jit
def weigh_row(x_ptr, y_ptr, M, N: tl.constexpr):
    start, cols = tl.program_id(0) * N, tl.arange(0, N)
    tl.store(y_ptr + start + cols, tl.exp(tl.load(x_ptr + start + cols) * tl.load(x_ptr + cols)))


@triton.jit
def group_maxima(x_ptr, y_ptr, M, N, GROUP: tl.constexpr):
    for start in range(0, M * N, GROUP):
        tl.store(y_ptr + start // GROUP, tl.max(tl.load(x_ptr + start + tl.arange(0, GROUP)), 0))


@triton.jit
def ragged(x_ptr, y_ptr, M, N, WIDTH: tl.constexpr):
    cols = tl.arange(0, WIDTH)
    for row in range(tl.program_id(0), M, tl.num_programs(0)):
        x = tl.load(x_ptr + row * N + cols, cols < tl.load(y_ptr + row).to(tl.int32), 0.0)
        tl.store(y_ptr + row * N + cols, tl.exp(tl.exp(tl.exp(x - tl.max(x, 0)))))


@triton.jit
def last_writes(x_ptr, y_ptr, N, BLOCK: tl.constexpr):
    if tl.program_id(0) == 39:
        tl.store(y_ptr + tl.arange(0, BLOCK), tl.load(x_ptr + tl.arange(0, BLOCK)))


@pytest.mark.parametrize(
    ("kernel", "grid", "values", "kept"),
    [
        (normalise, 2, {"M": 100, "N": 128, "BT": 64}, "N"),
        (centre_row, 2, {"M": 2, "N": 16384}, "N"),
        (weigh_row, 2, {"M": 2, "N": 8192}, "N"),
        (group_maxima, 1, {"M": 1, "N": 8192, "GROUP": 128}, "GROUP"),
        (ragged, 40, {"M": 4000, "N": 4096, "WIDTH": 4096}, "WIDTH"),
        (last_writes, 40, {"N": 64, "BLOCK": 64}, "the grid"),
    ],
    ids=["a stride", "a reduced row", "a weight's width", "a group", "loaded lengths", "a late program"],
)
def test_advice_leaves_alone_what_the_results_depend_on(screen, kernel, grid, values, kept):
    found = diagnosed(screen, kernel, grid, **values)
    assert f" {kept} from" not in found.advice and found.padded_share < 0.5
    assert ("Lower BT from 64" in found.advice) == (kernel is normalise)


def test_the_tiles_of_a_built_in_operator_are_found_through_its_helpers():
    workload = next(one for one in load_suite("models") if one.op == "rms_norm")
    operator = tunable_of(workload.op)
    [request] = operator.requests(workload, operator.default(workload, CHIP), CHIP)
    assert {one.name: one.role for one in tile_arguments(request)} == {"BT": "tasks", "BLOCK_N": "steps"}


def test_shares_are_not_rounded_to_nothing_or_to_everything():
    text = " ".join(Diagnosis(9.0, "memory", 0.002, 0, 0.998, None, "").sentences())
    assert "under 1% of the memory limit" in text and "over 99%" in text and "too small" in text
