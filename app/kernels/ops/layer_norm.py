"""LayerNorm: y = (x - mean) * rstd * weight + bias, where rstd = 1 / sqrt(variance + eps)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.integers import cdiv, next_power_of_two
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, has_flags, parameters_dtype, split_shape, statistics_shape
from ..calling import call_flattened, workload_of
from ..families.norms import GroupedNorm, norm_footprint, norm_parameter, normalised
from ..launch import Launch, launch
from ..operator import VendorCall
from ..steps.affine import block_of, hold
from ..steps.groups import lane_rows, task_range
from ..steps.moments import row_moments
from ..tensors import Tensors, TensorSpec, activation, optional, parameter, per_row
from ..tiles import load_columns, load_tile, store_tile
from ..tiling import Footprint, base_config

_REPEAT_TILE_ELEMENTS = 4096


@triton.jit(do_not_specialize=["M", "lanes"])
def layer_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, weight_ptr: tl.tensor, weight_row_ptr: tl.tensor,
    bias_ptr: tl.tensor, bias_row_ptr: tl.tensor, y_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor,
    M: tl.tensor, lanes: tl.tensor, eps: tl.tensor,
    G: tl.constexpr, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """M times G rows. Every G-th has the same parameters, and `lanes` programs share those rows."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first_task, tasks, programs = task_range(G, lanes, G > 1)
    for task in range(first_task, tasks, programs):
        row = tl.cast(task % G, tl.int64)
        xs, stride = x_ptr + row * x_stride, tl.cast(x_stride, tl.int64) * G if G > 1 else x_stride
        ys = y_ptr + row * N
        weights = weight_row_ptr if weight_ptr is None or weight_row_ptr is not None else weight_ptr + row * N
        biases = bias_row_ptr if bias_ptr is None or bias_row_ptr is not None else bias_ptr + row * N
        means, rstds = mean_ptr + row, rstd_ptr + row
        first, step = lane_rows(task, G, lanes, BT)
        weight, bias = hold(weights, M, N, BLOCK_N), hold(biases, M, N, BLOCK_N)
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            xh, mean, rstd = row_moments(xs, stride, rows, M, eps, N, BLOCK_N, True, means, rstds, STRIDE=G)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                if BLOCK_N < N:
                    xh = (load_tile(xs, stride, rows, M, cols, N, RAGGED) - mean[:, None]) * rstd[:, None]
                y = xh if weights is None else xh * block_of(weight, weights, cols, N)
                y = y if biases is None else y + block_of(bias, biases, cols, N)
                store_tile(ys, G * N, rows, M, cols, N, RAGGED, y)


@triton.jit
def layer_norm_repeat_kernel(
    weight_ptr: tl.tensor, weight_row_ptr: tl.tensor, bias_ptr: tl.tensor, bias_row_ptr: tl.tensor,
    REPEATS: tl.constexpr, P: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """Write parameters of length P out to a whole row, since Ascend would index them modulo P one by one."""
    RAGGED: tl.constexpr = P % BLOCK_N != 0
    BLOCKS: tl.constexpr = (P + BLOCK_N - 1) // BLOCK_N
    for task in range(tl.program_id(0), (REPEATS + BT - 1) // BT * BLOCKS, tl.num_programs(0)):
        copies, cols = task // BLOCKS * BT + tl.arange(0, BT), task % BLOCKS * BLOCK_N + tl.arange(0, BLOCK_N)
        if weight_ptr is not None:
            weight = tl.broadcast_to(load_columns(weight_ptr, cols, P, RAGGED), (BT, BLOCK_N))
            store_tile(weight_row_ptr, P, copies, REPEATS, cols, P, RAGGED, weight)
        if bias_ptr is not None:
            bias = tl.broadcast_to(load_columns(bias_ptr, cols, P, RAGGED), (BT, BLOCK_N))
            store_tile(bias_row_ptr, P, copies, REPEATS, cols, P, RAGGED, bias)


class LayerNorm(GroupedNorm):
    kernel = layer_norm_kernel
    grouped_by = "param_rows"

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        size = workload.width * workload.number("param_rows") // workload.number("param_repeats")
        dtype = workload.text("param_dtype")
        affine = optional(workload, weight=parameter(size, dtype, mean=1), bias=parameter(size, dtype))
        return {"x": activation(workload, mean=0.5), **affine}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "mean": per_row(workload), "rstd": per_row(workload)}

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        if workload.number("param_repeats") == 1:
            return {}
        row = norm_parameter(workload)
        return {f"{name}_row": row for name in ("weight", "bias") if workload.flag(f"has_{name}")}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        parameters = workload.flag("has_weight") + workload.flag("has_bias")
        grouped = workload.number("param_rows") > 1
        return norm_footprint(workload, variant, parameters, centred=True, grouped=grouped)

    def with_rows(self, workload: Workload, rows: int) -> Workload:
        # A tile takes one row from each cycle of the parameters, so two cycles are the least that tests it.
        return super().with_rows(workload, max(rows, workload.number("param_rows") + 1))

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        norm = super().launches(workload, config, chip)
        return norm if workload.number("param_repeats") == 1 else [self._repeat(workload, chip), *norm]

    def _repeat(self, workload: Workload, chip: Chip) -> Launch:
        repeats = workload.number("param_repeats")
        size = workload.width // repeats
        columns = min(next_power_of_two(max(size, chip.alignment)), _REPEAT_TILE_ELEMENTS)
        copies = min(next_power_of_two(repeats), _REPEAT_TILE_ELEMENTS // columns)
        tasks, tile = cdiv(repeats, copies) * cdiv(size, columns), base_config("", copies, columns, chip)
        return launch(layer_norm_repeat_kernel, tasks, tile, chip, REPEATS=repeats, P=size)

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        own = torch.arange(rows.start, rows.stop) % workload.number("param_rows")
        weight, bias = (
            None
            if flat is None
            else flat.repeat(workload.number("param_repeats")).view(-1, workload.width)[own]
            for flat in (inputs.get("weight"), inputs.get("bias"))
        )
        return normalised(inputs["x"], self.scalars["eps"], weight, bias, centred=True)

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        if workload.number("param_rows") * workload.number("param_repeats") > 1:
            return None
        return partial(layer_norm, inputs["x"], workload.width, inputs.get("weight"), inputs.get("bias"))

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if workload.number("param_rows") * workload.number("param_repeats") > 1:
            return None
        weight, bias = inputs.get("weight"), inputs.get("bias")
        return partial(
            torch.native_layer_norm, inputs["x"], [workload.width], weight, bias, self.scalars["eps"]
        )


def layer_norm(
    x: torch.Tensor,
    normalized_shape: int | Sequence[int],
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns y, and mean and rstd in fp32 with 1 on the normalised axes.

    `weight` and `bias` have the shape of x's last axes, which may be more or fewer than the normalised ones.
    """
    dtype = dtype_of("x", x)
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    rows, width = split_shape("normalized_shape", shape, x)
    param_shape, size = shape, width
    name, leader = ("bias", bias) if weight is None else ("weight", weight)
    if leader is not None:
        dtype_of(name, leader)
        param_shape, size = leader.shape, split_shape(name, leader.shape, x)[1]
    workload = workload_of(
        "layer_norm",
        dtype,
        rows,
        width,
        **has_flags(weight=weight, bias=bias),
        param_dtype=parameters_dtype(dtype, param_shape, weight=weight, bias=bias),
        param_rows=size // width if 0 < width < size else 1,
        param_repeats=width // size if 0 < size < width else 1,
    )
    out = call_flattened(workload, {"x": x, "weight": weight, "bias": bias}, eps=checked_eps(eps))
    statistics = statistics_shape(x, len(shape))
    return out["y"].view(x.shape), out["mean"].view(statistics), out["rstd"].view(statistics)
