"""The readers of the compiler's output, and the estimate made from it."""

import math
from dataclasses import replace
from pathlib import Path
from subprocess import CalledProcessError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.compiler.compilers import compiler
from tiletune.compiler import hivm
from tiletune.compiler.bishengir import packaged_compiler, plan_memory
from tiletune.compiler.compiled import Compiled, accepted, failed, refused
from tiletune.compiler.estimate import FITTED, estimate, estimate_us
from tiletune.compiler.work import Work, work_by_program
from tiletune.core.chips import find_chip
from tiletune.core.errors import HostError
from tiletune.operators.request import KernelRequest, Pointer

CHIP = find_chip("Ascend910B3")
CODE = Path(__file__).with_name("copy_rows.mlir").read_text()
REQUEST = KernelRequest(
    "m", "copy", {"x_ptr": Pointer("fp16", 64, 1 << 20), "M": 21}, frozenset(), frozenset(), {}, 2
)


def work_of(code):
    return work_by_program(Compiled(accepted("", code).verdict, "", code), REQUEST)


def test_loops_tails_and_buffers_are_followed():
    module = hivm.parse(CODE)
    assert (module.ub_bytes, module.double_buffered, module.scalar_fallback) == (1024, True, False)
    first, second = work_of(CODE)
    assert (first["loads"], first["load_bytes"], first["vector_calls"]) == (3, 12 * 128, 0)
    assert (second["loads"], second["load_bytes"], second["vector_calls"]) == (3, 9 * 128, 1)


def test_a_view_that_drops_a_last_axis_of_one_is_counted_by_its_rows():
    padded = "memref.subview %0[0, 0, 0] [4, 8, 1] [1, 1, 1] : memref<4x8xf32, #hivm.address_space<ub>>"
    code = CODE.replace("    return", f"    %9 = {padded}\n    func.call @vexp_2d_float(%9)\n    return")
    assert work_of(code)[0]["vector_repeats"] == 4


@pytest.mark.parametrize("axes", [(2, 3, 4), (4369, 5, 3), (1, 1, 65535)])
def test_programs_are_followed_on_three_axes_and_sampled_in_a_large_grid(axes):
    """Each program loads as many tiles as its id on the second axis, plus one."""
    ids = "%3 = arith.divsi %2, %arg5 : i32\n%id = arith.remsi %3, %arg4 : i32\n%c1 = arith.constant 1 : i32"
    code = CODE.replace("%3 = arith.muli %2, %c4 : i32", f"{ids}\n%end = arith.addi %id, %c1 : i32")
    code = code.replace("%3 to %arg2 step %4", "%c0 to %end step %c1")
    request = replace(REQUEST, grid=math.prod(axes), inner_axes=axes[1:])
    programs = work_by_program(accepted("", code), request)
    assert len(programs) == request.grid
    assert len(set(map(id, programs))) < 600
    assert (programs[0]["loads"], programs[-1]["loads"]) == (1, axes[1])
    loads = sum(work["loads"] for work in programs)
    assert loads == pytest.approx(request.grid * (axes[1] + 1) / 2, rel=0.05 if request.grid > 500 else 0)


@given(st.data())
def test_damaged_code_is_read_without_an_exception(data):
    words = CODE.replace("\n", " \n ").split(" ")
    for _ in range(data.draw(st.integers(1, 25))):
        position = data.draw(st.integers(0, len(words) - 1))
        words[position] = data.draw(
            st.sampled_from(["", "{", "}", "^bb1:", "-1", *words]) | st.text(max_size=4)
        )
    programs = work_of(" ".join(words))
    assert estimate_us(programs, CHIP, True) > 0


@given(st.text())
def test_any_message_becomes_a_rejection_with_a_reason(message):
    assert refused(message).verdict.rejection.detail


def test_the_last_overflow_figure_counts():
    verdict = refused(
        "error: ub overflow, requires 4000000 bits while 1572864 bits available!\n"
        "error: ub overflow, requires 2000000 bits while 1572864 bits available!"
    ).verdict
    assert (verdict.rejection.cause, verdict.ub_bytes) == ("ub_overflow", 250000)


@pytest.mark.parametrize("link", ["__cause__", "__context__"])
def test_an_overflow_keeps_its_figures_however_triton_wraps_it(link):
    """triton-ascend 3.2.1 raises its error from the process's, and 3.2.0 only while handling it."""
    printed = b"error: ub overflow, requires 2000000 bits while 1572864 bits available!"
    error = Exception(printed.decode())
    setattr(error, link, CalledProcessError(1, ["bishengir-compile"], b"", printed))
    verdict = failed(error).verdict
    assert (verdict.rejection.cause, verdict.ub_bytes) == ("ub_overflow", 250000)


def test_a_crash_is_told_without_its_stack():
    stack = b"Assertion failed\nStack dump:\n #0 0x000055c0509b75b5 (bishengir-compile+0x58e15b5)\n"
    detail = failed(CalledProcessError(-11, [], b"", stack)).verdict.rejection.detail
    assert detail == "Assertion failed\nthe compiler crashed, with signal 11"


def test_a_compiler_that_is_missing_or_older_than_the_chip_is_the_hosts_fault():
    with pytest.raises(HostError, match=r"cannot run.*npuc"):
        failed(FileNotFoundError(2, "No such file or directory", "npuc"))
    with pytest.raises(HostError, match="finds no bisheng"):
        refused("[ERROR] Cannot find bisheng under $PATH")
    with compiler("1.0.0"), pytest.raises(HostError, match="does not know the chip Ascend950PR_9599"):
        plan_memory(packaged_compiler(), "", find_chip("Ascend950PR_9599"), {})


def test_unknown_work_and_no_work_are_both_unreadable():
    unknown = CODE.replace("    return", "    hivm.hir.newer ins(%0) outs(%1)\n    return")
    assert [accepted("", code).readable for code in (CODE, unknown, "module {\n}")] == [True, False, False]


def tiles(count, size=1 << 15):
    moved = {"load_bytes": count * size, "store_bytes": count * size, "memory_bytes": 2 * count * size}
    return Work(tiles=count, loads=count, stores=count, vector_calls=5 * count, **moved)


def test_an_estimate_never_beats_the_bandwidth():
    floor_us = 40 * 2 * 1000 * (1 << 15) / CHIP.bandwidth * 1e6
    starts_us = 2 * 1000 * FITTED.transfer_us
    time_us = estimate_us([tiles(1000)] * 40, CHIP, True)
    assert floor_us < time_us == pytest.approx(floor_us + starts_us, rel=0.02)


def test_small_transfers_take_longer_until_they_are_tens_of_kib():
    times = [estimate_us([tiles(1024 // kib, kib << 10)] * 40, CHIP, True) for kib in (4, 8, 32, 64)]
    assert times[0] > 1.2 * times[1] > 1.4 * times[2] < 1.4 * 1.05 * times[3]


def test_a_large_grid_of_light_programs_is_bound_by_handing_out_their_arguments():
    short, longer = (Work(tiles(1, 256), argument_bytes=size) for size in (64, 65))
    found = estimate([short] * 8000, CHIP, True)
    assert (found.bound, found.time_us) == ("launch", pytest.approx(8000 * FITTED.dispatch_us, rel=0.01))
    assert estimate_us([longer] * 8000, CHIP, True) == pytest.approx(2 * found.time_us, rel=0.01)


def test_a_short_last_wave_and_idle_programs_leave_more_bandwidth_to_each_core():
    full, work = estimate_us([tiles(100)] * 40, CHIP, True), tiles(100)
    assert 1.1 * full < estimate_us([work] * 48, CHIP, True) < 1.6 * full
    assert estimate_us([work] * 8 + [Work()] * 32, CHIP, True) < 0.6 * full


def test_arguments_are_counted_as_tritons_launcher_lays_them_out():
    pointer = REQUEST.arguments["x_ptr"]
    request = replace(REQUEST, arguments={"x_ptr": pointer, "M": 21, "one": 1, "y_ptr": pointer, "N": 2**40})
    assert work_by_program(accepted("", CODE), request)[0]["argument_bytes"] == 24 + 8 + (4 + 4) + 8 + 8 + 12


def test_an_estimate_rewards_overlap_balance_and_few_programs():
    best = estimate_us([tiles(8)] * 40, CHIP, True)
    assert best < estimate_us([tiles(8)] * 40, CHIP, False)
    assert best < estimate_us([tiles(1)] * 320, CHIP, True)
    assert best < estimate_us([tiles(80)] * 4, CHIP, True)
