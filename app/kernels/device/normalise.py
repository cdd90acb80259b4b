"""The forward norm that LayerNorm, RMSNorm and the gated norm are all cases of."""

import math
from typing import Any

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.values import Value
from ...core.workload import Workload
from ..launch import Launch, launch
from ..tiles import first_row, load_columns, load_group_columns, load_tile, row_step, store_tile
from ..tiling import WHOLE_ROW, Footprint, cdiv
from .microscaling import round_to
from .moments import centre, inverse_rms, merge_block, squares


@triton.jit
def _silu(z: tl.tensor) -> tl.tensor:
    return z / (1.0 + tl.exp(-z))


@triton.jit
def normalise_rows(
    x_ptr: tl.tensor, x_stride: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor,
    y_ptr: tl.tensor, y_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    mean_ptr: tl.tensor, rstd_ptr: tl.tensor, first: tl.tensor, step: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, GATE_FIRST: tl.constexpr = False,
    STAT_STRIDE: tl.constexpr = 1, sum_ptr: tl.tensor = None,
) -> None:  # fmt: skip
    """Normalise the tiles that start at rows `first`, `first + step` and so on.

    Without `mean_ptr` this is RMSNorm. A row that fits one block is read once, and a wider one twice.
    z is a gate, unless there is a `sum_ptr`: then x + z is stored there, and normalised as stored.
    """
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    GATE_INPUT: tl.constexpr = z_ptr is not None and GATE_FIRST
    GATE_OUTPUT: tl.constexpr = z_ptr is not None and (sum_ptr is None and not GATE_FIRST)
    if BLOCK_N >= N:
        cols = tl.arange(0, BLOCK_N)
        if weight_ptr is not None:
            weight = load_group_columns(weight_ptr, M, cols, N, RAGGED)
        if bias_ptr is not None:
            bias = load_group_columns(bias_ptr, M, cols, N, RAGGED)
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            x = _load_input(x_ptr, x_stride, z_ptr, z_stride, sum_ptr, rows, M, cols, N, RAGGED, GATE_INPUT)
            if sum_ptr is not None:
                store_tile(sum_ptr, N, rows, M, cols, N, RAGGED, x)
            if mean_ptr is not None:
                x, mean = centre(x, N, cols, N, RAGGED)
                _store_statistic(mean_ptr, STAT_STRIDE, rows, M, mean)
            rstd = inverse_rms(squares(x), N, eps)
            _store_statistic(rstd_ptr, STAT_STRIDE, rows, M, rstd)
            y = x * rstd[:, None]
            if weight_ptr is not None:
                y = y * weight
            if bias_ptr is not None:
                y = y + bias
            if GATE_OUTPUT:
                y = y * _silu(load_tile(z_ptr, z_stride, rows, M, cols, N, RAGGED))
            store_tile(y_ptr, y_stride, rows, M, cols, N, RAGGED, y)
    else:
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            mean = tl.zeros((BT,), tl.float32)
            total = tl.zeros((BT,), tl.float32)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                x = _load_input(
                    x_ptr, x_stride, z_ptr, z_stride, sum_ptr, rows, M, cols, N, RAGGED, GATE_INPUT
                )
                if sum_ptr is not None:
                    store_tile(sum_ptr, N, rows, M, cols, N, RAGGED, x)
                if mean_ptr is not None:
                    mean, total = merge_block(mean, total, x, column, cols, N, BLOCK_N, RAGGED)
                else:
                    total += squares(x)
            if mean_ptr is not None:
                _store_statistic(mean_ptr, STAT_STRIDE, rows, M, mean)
            rstd = inverse_rms(total, N, eps)
            _store_statistic(rstd_ptr, STAT_STRIDE, rows, M, rstd)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                x = _load_input(
                    x_ptr, x_stride, z_ptr, z_stride, sum_ptr, rows, M, cols, N, RAGGED, GATE_INPUT
                )
                if mean_ptr is not None:
                    x = x - mean[:, None]
                y = x * rstd[:, None]
                if weight_ptr is not None:
                    y = y * load_columns(weight_ptr, cols, N, RAGGED)
                if bias_ptr is not None:
                    y = y + load_columns(bias_ptr, cols, N, RAGGED)
                if GATE_OUTPUT:
                    y = y * _silu(load_tile(z_ptr, z_stride, rows, M, cols, N, RAGGED))
                store_tile(y_ptr, y_stride, rows, M, cols, N, RAGGED, y)


@triton.jit
def normalise_groups(
    x_ptr: tl.tensor, x_stride: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor, y_ptr: tl.tensor,
    weight_ptr: tl.tensor, bias_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor, M: tl.tensor,
    lanes: tl.tensor, eps: tl.tensor, G: tl.constexpr, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, GATE_FIRST: tl.constexpr = False,
) -> None:  # fmt: skip
    """Rows of G groups with their own parameters. `lanes` programs share a group and load those once."""
    if G == 1:
        normalise_rows(
            x_ptr, x_stride, z_ptr, z_stride, y_ptr, N, weight_ptr, bias_ptr, mean_ptr, rstd_ptr,
            first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N, GATE_FIRST,
        )  # fmt: skip
    else:
        for task in range(tl.program_id(0), G * lanes, tl.num_programs(0)):
            group = tl.cast(task % G, tl.int64)
            normalise_rows(
                x_ptr + group * N, x_stride,
                None if z_ptr is None else z_ptr + group * N, z_stride,
                y_ptr + group * N, G * N,
                None if weight_ptr is None else weight_ptr + group * N,
                None if bias_ptr is None else bias_ptr + group * N,
                None if mean_ptr is None else mean_ptr + group * M, rstd_ptr + group * M,
                task // G * BT, lanes * BT, M, eps, N, BT, BLOCK_N, GATE_FIRST,
            )  # fmt: skip


@triton.jit
def _load_input(
    x_ptr: tl.tensor, x_stride: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor, sum_ptr: tl.tensor,
    rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr,
    GATED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
    if GATED:
        x = x * _silu(load_tile(z_ptr, z_stride, rows, M, cols, N, RAGGED))
    if sum_ptr is not None:
        x = round_to(x + load_tile(z_ptr, z_stride, rows, M, cols, N, RAGGED), sum_ptr.dtype.element_ty)
    return x


@triton.jit
def _store_statistic(
    ptr: tl.tensor, STRIDE: tl.constexpr, rows: tl.tensor, M: tl.tensor, values: tl.tensor
) -> None:
    tl.store(ptr + rows * STRIDE, values.to(ptr.dtype.element_ty), mask=rows < M)


def grouped_launch(
    kernel: Any, workload: Workload, groups: int, config: Config, chip: Chip, **values: Value
) -> Launch:
    """The launch of a kernel that calls `normalise_groups`."""
    programs = chip.vector_cores * int(config["grid_multiple"])
    tiles = cdiv(workload.rows, config.tile_rows)

    def tiles_of_busiest_program(lanes: int) -> int:
        return cdiv(groups * lanes, programs) * cdiv(tiles, lanes)

    # Groups that do not divide the programs leave some idle, unless each takes several tasks.
    choices = (max(1, programs // groups), programs // math.gcd(programs, groups))
    lanes = min(tiles, min(choices, key=tiles_of_busiest_program))
    shape = {"M": workload.rows, "N": workload.width, "G": groups, "lanes": lanes}
    return launch(kernel, groups * lanes, config, chip, **shape, **values)


def norm_footprint(
    workload: Workload,
    variant: str,
    parameters: int,
    *,
    centred: bool,
    gated: bool = False,
    grouped: bool = False,
) -> Footprint:
    wide = workload.dtype == "fp32"
    element = 14 + gated * (6 if wide else 2)
    # Only a centred tile has to be masked again.
    if variant == WHOLE_ROW:
        masked = centred and workload.width % 16 != 0
        # fp32 parameters are loaded in place, and in a loop over groups that doubles their buffers.
        doubled = grouped and workload.text("param_dtype") == "fp32"
        column = parameters * (8 if doubled else 4) + 4 * masked + 0.25
        # Compilers before 1.2.0 may need one more half-size tile: among groups, and at these widths.
        crowded = 64 < workload.width < 128 or (centred and (grouped or 2048 < workload.width < 4096))
        return Footprint(element + 2 * crowded, column, row=96 if masked else 32)
    return Footprint(element, column=2.5 * bool(parameters), padding=centred * (22 if wide else 18))


def normalised(
    x: torch.Tensor, eps: float, weight: torch.Tensor | None, bias: torch.Tensor | None, *, centred: bool
) -> dict[str, torch.Tensor]:
    """The reference: `y`, `mean` and `rstd` over the last axis."""
    mean = x.mean(-1, keepdim=True) if centred else torch.zeros_like(x[..., :1])
    rstd = ((x - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
    y = (x - mean) * rstd * (1 if weight is None else weight) + (0 if bias is None else bias)
    return {"y": y, "mean": mean.squeeze(-1), "rstd": rstd.squeeze(-1)}
