"""Kernels of our own with the structure of others' published ones, as baselines and to fit the estimate."""

from functools import cache
from typing import Any

import triton
import triton.language as tl

from tiletune.compiler.screen import Screen
from tiletune.core.chips import Chip
from tiletune.core.integers import next_power_of_two, powers_of_two
from tiletune.kernels.launch import Launch
from tiletune.kernels.tensors import TensorSpec
from tiletune.operators.plan import Plan


@cache
def screen_for(chip: Chip) -> Screen:
    """Its workers end with this process."""
    return Screen(chip)


def plan_of(kernel: Any, grid: int, tensors: dict[str, TensorSpec], **values: int) -> Plan:
    return Plan(tensors, {}, {}, (Launch(kernel, grid, values, {"multibuffer": True}),), {"eps": 1e-5})


def mindspeed_tile(width: int, gated: bool = False) -> tuple[int, int]:
    """BT and BLOCK_N by the rule that MindSpeed-Ops publishes."""
    columns = next_power_of_two(width)
    return powers_of_two(1, max(1, 85 * 1024 // (columns * 4 * (4 if gated else 3))))[-1], columns


def mindspeed_warps_and_stages(width: int) -> tuple[int, int]:
    rules = ((64, (2, 2)), (128, (4, 2)), (512, (4, 3)), (1024, (8, 3)))
    return next((choice for widest, choice in rules if width <= widest), (8, 4))


@triton.jit
def row_per_program_norm(
    x_ptr: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor, y_ptr: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, N: tl.tensor, eps: tl.tensor, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """As in Mamba: a program per row, every access masked."""
    row, cols = tl.program_id(0), tl.arange(0, BLOCK_N)
    x = tl.load(x_ptr + row * N + cols, mask=cols < N, other=0.0).to(tl.float32)
    mean = tl.sum(x, 0) / N
    tl.store(mean_ptr + row, mean)
    centred = tl.where(cols < N, x - mean, 0.0)
    rstd = 1 / tl.sqrt(tl.sum(centred * centred, 0) / N + eps)
    tl.store(rstd_ptr + row, rstd)
    weight = tl.load(weight_ptr + cols, mask=cols < N).to(tl.float32)
    bias = tl.load(bias_ptr + cols, mask=cols < N).to(tl.float32)
    tl.store(y_ptr + row * N + cols, centred * rstd * weight + bias, mask=cols < N)


@triton.jit
def tiled_norm(
    x_ptr: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor, y_ptr: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, eps: tl.tensor, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """As in MindSpeed-Ops: both axes masked, and the parameters loaded for every tile."""
    cols = tl.arange(0, BLOCK_N)
    for tile in range(tl.program_id(0), tl.cdiv(M, BT), tl.num_programs(0)):
        rows = tile * BT + tl.arange(0, BT)
        offsets, mask = rows[:, None] * N + cols[None, :], (rows < M)[:, None] & (cols < N)[None, :]
        x = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
        mean = tl.sum(x, 1) / N
        tl.store(mean_ptr + rows, mean, mask=rows < M)
        centred = tl.where((cols < N)[None, :], x - mean[:, None], 0.0)
        rstd = 1 / tl.sqrt(tl.sum(centred * centred, 1) / N + eps)
        tl.store(rstd_ptr + rows, rstd, mask=rows < M)
        weight = tl.load(weight_ptr + cols, mask=cols < N).to(tl.float32)
        bias = tl.load(bias_ptr + cols, mask=cols < N).to(tl.float32)
        tl.store(y_ptr + offsets, centred * rstd[:, None] * weight[None, :] + bias[None, :], mask=mask)


@triton.jit
def reduce_last_axis(
    x_ptr: tl.tensor, y_ptr: tl.tensor, M: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """Each program takes ROWS rows, BT at a time."""
    for start in range(0, ROWS, BT):
        rows = tl.program_id(0) * ROWS + start + tl.arange(0, BT)
        total = tl.zeros((BT, BLOCK_N), tl.float32)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            mask = (rows < M)[:, None] & (cols < N)[None, :]
            total += tl.load(x_ptr + rows[:, None] * N + cols[None, :], mask=mask, other=0.0)
        tl.store(y_ptr + rows, tl.sum(total, 1), mask=rows < M)


@triton.jit
def reduce_first_axis(
    x_ptr: tl.tensor,
    y_ptr: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    BT: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BT, BLOCK_N), tl.float32)
    for start in range(0, M, BT):
        rows = start + tl.arange(0, BT)
        mask = (rows < M)[:, None] & (cols < N)[None, :]
        total += tl.load(x_ptr + rows[:, None] * N + cols[None, :], mask=mask, other=0.0)
    tl.store(y_ptr + cols, tl.sum(total, 0), mask=cols < N)


@triton.jit
def reduce_everything(
    x_ptr: tl.tensor, y_ptr: tl.tensor, N: tl.constexpr, SHARE: tl.constexpr, BLOCK_N: tl.constexpr
) -> None:
    for start in range(0, SHARE, BLOCK_N):
        cols = tl.program_id(0) * SHARE + start + tl.arange(0, BLOCK_N)
        tl.atomic_min(y_ptr, tl.min(tl.load(x_ptr + cols, mask=cols < N, other=float("inf")), 0))


@triton.jit
def elementwise_rows(
    x_ptr: tl.tensor, y_ptr: tl.tensor, M: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    for start in range(0, ROWS, BT):
        rows = tl.program_id(0) * ROWS + start + tl.arange(0, BT)
        for column in range(0, N, BLOCK_N):
            offsets = rows[:, None] * N + column + tl.arange(0, BLOCK_N)[None, :]
            x = tl.load(x_ptr + offsets, mask=(rows < M)[:, None])
            tl.store(y_ptr + offsets, x - 1, mask=(rows < M)[:, None])
