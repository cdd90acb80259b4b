"""The two kernels that a trace launches between the calls that it times."""

import math

import torch
import triton
import triton.language as tl

from ....core.chips import Chip
from ....core.config import Config
from ....kernels.launch import compiler_options
from ....kernels.tensors import TensorSpec
from ....operators.plan import Launch, Plan

_BLOCK = 4096
_CONTROL_TRIPS = 128


@triton.jit
def _add_blocks(
    buffer_ptr: tl.tensor, sums_ptr: tl.tensor, trips: tl.tensor, step: tl.tensor, BLOCK: tl.constexpr
) -> None:
    lanes = tl.arange(0, BLOCK)
    first = tl.program_id(0) * trips * step
    total = tl.zeros((BLOCK,), tl.int32)
    for trip in range(trips):
        total += tl.load(buffer_ptr + first + trip * step + lanes)
    tl.store(sums_ptr + tl.program_id(0) * BLOCK + lanes, total)


@triton.jit
def tiletune_clear_l2(
    buffer_ptr: tl.tensor, sums_ptr: tl.tensor, trips: tl.tensor, BLOCK: tl.constexpr
) -> None:
    # Reading leaves clean lines. Writing would leave dirty ones for the timed kernel to write back.
    _add_blocks(buffer_ptr, sums_ptr, trips, BLOCK, BLOCK)


@triton.jit
def tiletune_control(
    buffer_ptr: tl.tensor, sums_ptr: tl.tensor, trips: tl.tensor, step: tl.tensor, BLOCK: tl.constexpr
) -> None:
    _add_blocks(buffer_ptr, sums_ptr, trips, step, BLOCK)


def trace_plan(chip: Chip) -> Plan:
    """Its launches are the one that clears L2, and the control.

    The control reads one block again and again on one core. So its time follows the core's clock, and it
    leaves L2 as it was. Its step is an argument, so that the compiler cannot take the load out of the loop.
    """
    cores = chip.vector_cores
    trips = math.ceil(2 * chip.l2_bytes / (cores * _BLOCK * torch.int32.itemsize))
    options = compiler_options(Config(multibuffer=True), chip)
    launches = (
        Launch(tiletune_clear_l2, cores, {"trips": trips, "BLOCK": _BLOCK}, options),
        Launch(tiletune_control, 1, {"trips": _CONTROL_TRIPS, "step": 0, "BLOCK": _BLOCK}, options),
    )
    # Integers, so that the buffer needs no filling: no bit pattern is slow or raises an exception.
    buffers = {
        "buffer": TensorSpec((cores * trips * _BLOCK,), "int32"),
        "sums": TensorSpec((cores * _BLOCK,), "int32"),
    }
    return Plan({}, {}, buffers, launches, {})
