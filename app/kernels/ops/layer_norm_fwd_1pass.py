"""Gated, grouped LayerNorm and RMSNorm, with the interface of MindSpeed-Ops.

y = (norm(x) * weight + bias) * silu(z),  or with the gate first  y = norm(x * silu(z)) * weight + bias
"""

import math
from dataclasses import replace

import torch
import triton
import triton.language as tl
from torch.nn.functional import layer_norm, rms_norm, silu

from ...core.chips import Chip
from ...core.errors import InputError, quoted
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, expect, parameters_dtype
from ..calling import call_flattened, workload_of
from ..families.norms import GroupedNorm, norm_footprint, normalised
from ..operator import VendorCall
from ..steps.affine import block_of, hold
from ..steps.groups import lane_rows, task_range
from ..steps.moments import finish_moments, merge_block, start_moments
from ..tensors import Tensors, TensorSpec, optional, parameter, present
from ..tiles import load_tile, store_tile
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M", "lanes"])
def gated_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor, weight_ptr: tl.tensor,
    bias_ptr: tl.tensor, y_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor, M: tl.tensor,
    lanes: tl.tensor, eps: tl.tensor, G: tl.constexpr, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, GATE_FIRST: tl.constexpr,
) -> None:  # fmt: skip
    """Rows of G groups with their own parameters. Without `mean_ptr` this is RMSNorm."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    CENTRED: tl.constexpr = mean_ptr is not None
    first_task, tasks, programs = task_range(G, lanes, G > 1)
    for task in range(first_task, tasks, programs):
        group = tl.cast(task % G, tl.int64)
        xs, zs, ys = x_ptr + group * N, None if z_ptr is None else z_ptr + group * N, y_ptr + group * N
        weights, biases = weight_ptr + group * N, None if bias_ptr is None else bias_ptr + group * N
        means, rstds = mean_ptr + group * M if CENTRED else None, rstd_ptr + group * M
        first, step = lane_rows(task, G, lanes, BT)
        weight, bias = hold(weights, M, N, BLOCK_N), hold(biases, M, N, BLOCK_N)
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            x, mean, total = _first_sweep(
                xs, x_stride, zs, z_stride, rows, M, N, BLOCK_N, CENTRED, GATE_FIRST
            )
            xh, mean, rstd = finish_moments(x, mean, total, rows, M, eps, N, CENTRED, means, rstds)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                if BLOCK_N < N:
                    x = load_tile(xs, x_stride, rows, M, cols, N, RAGGED)
                    x = _gated(x, zs, z_stride, rows, M, cols, N, GATE_FIRST)
                    xh = (x - mean[:, None] if CENTRED else x) * rstd[:, None]
                y = xh * block_of(weight, weights, cols, N)
                y = y if biases is None else y + block_of(bias, biases, cols, N)
                y = _gated(y, zs, z_stride, rows, M, cols, N, not GATE_FIRST)
                store_tile(ys, G * N, rows, M, cols, N, RAGGED, y)


@triton.jit
def _first_sweep(
    x_ptr: tl.tensor, x_stride: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor, rows: tl.tensor,
    M: tl.tensor, N: tl.constexpr, BLOCK_N: tl.constexpr, CENTRED: tl.constexpr, GATE_FIRST: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    x, mean, total = start_moments(rows, BLOCK_N)
    for column in range(0, N, BLOCK_N):
        cols = column + tl.arange(0, BLOCK_N)
        x = load_tile(x_ptr, x_stride, rows, M, cols, N, N % BLOCK_N != 0)
        x = _gated(x, z_ptr, z_stride, rows, M, cols, N, GATE_FIRST)
        mean, total = merge_block(mean, total, x, column, cols, N, CENTRED)
    return x, mean, total


@triton.jit
def _gated(
    tile: tl.tensor, z_ptr: tl.tensor, z_stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor,
    N: tl.constexpr, HERE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if z_ptr is not None and HERE:
        z = load_tile(z_ptr, z_stride, rows, M, cols, N, N % cols.shape[0].value != 0)
        tile = tile * (z / (1.0 + tl.exp(-z)))
    return tile


class GatedNorm(GroupedNorm):
    kernel = gated_norm_kernel
    grouped_by = "ngroups"

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        columns, dtype = workload.number("ngroups") * workload.width, workload.text("param_dtype")
        x = TensorSpec((workload.rows, columns), workload.dtype, mean=0.5)
        z = replace(x, mean=0) if workload.text("gate") != "none" else None
        bias = optional(workload, bias=parameter(columns, dtype))
        return present(x=x, z=z, weight=parameter(columns, dtype, mean=1), **bias)

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        statistic = TensorSpec((workload.number("ngroups"), workload.rows), "fp32", row_axis=1)
        mean = None if workload.flag("is_rms_norm") else statistic
        return present(y=self.inputs(workload)["x"], mean=mean, rstd=statistic)

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return norm_footprint(
            workload,
            variant,
            parameters=1 + workload.flag("has_bias"),
            centred=not workload.flag("is_rms_norm"),
            gated=workload.text("gate") != "none",
            grouped=workload.number("ngroups") > 1,
        )

    def group_rows(self, workload: Workload) -> int:
        return workload.rows

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {"GATE_FIRST": workload.text("gate") == "before_norm"}

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        grouped = {name: torch.unflatten(tensor, -1, (-1, workload.width)) for name, tensor in inputs.items()}
        gate = workload.text("gate")
        x = grouped["x"] * silu(grouped["z"]) if gate == "before_norm" else grouped["x"]
        centred = not workload.flag("is_rms_norm")
        out = normalised(x, self.scalars["eps"], grouped["weight"], grouped.get("bias"), centred=centred)
        y = out["y"] * silu(grouped["z"]) if gate == "after_norm" else out["y"]
        return {"y": y.flatten(1), "mean": out["mean"].T, "rstd": out["rstd"].T}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """The vendor's fused norm, with the gate and whatever else it lacks as separate calls."""
        x, z, weight, bias = inputs["x"], inputs.get("z"), inputs["weight"], inputs.get("bias")
        gate, width, eps = workload.text("gate"), workload.width, self.scalars["eps"]
        is_rms, grouped = workload.flag("is_rms_norm"), workload.number("ngroups") > 1
        fused_weight = torch.ones_like(weight[:width]) if grouped else weight
        fused_bias = None if grouped or is_rms else bias

        def composed() -> torch.Tensor:
            rows = (x * silu(z) if z is not None and gate == "before_norm" else x).view(-1, width)
            if not is_rms:
                y = layer_norm(rows, [width], fused_weight, fused_bias, eps)
            elif x.device.type == "npu":
                y = torch.ops.npu.npu_rms_norm(rows, fused_weight, epsilon=eps)[0]
            else:
                y = rms_norm(rows, [width], fused_weight, eps)
            y = y.view_as(x) * weight if grouped else y
            y = y + bias if bias is not None and fused_bias is None else y
            return y * silu(z) if z is not None and gate == "after_norm" else y

        return composed


def layer_norm_fwd_1pass(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    z: torch.Tensor | None = None,
    eps: float = 1e-5,
    norm_before_gate: bool = True,
    is_rms_norm: bool = False,
    ngroups: int = 1,
) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor]:
    """Normalise each of `ngroups` slices of the last axis, gated by silu(z) if z is given.

    Returns y, and mean and rstd in fp32 as [ngroups, M]. An RMSNorm has no mean.
    """
    dtype = dtype_of("x", x)
    dtype_of("weight", weight)
    if x.ndim == 0:
        raise InputError("x must have at least one dimension")
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]
    if not isinstance(ngroups, int) or ngroups < 1 or columns % ngroups:
        raise InputError(f"ngroups must divide the last dimension of x, {columns}; it is {quoted(ngroups)}")
    if z is not None:
        expect("z", z, x.shape, (dtype,))
    workload = workload_of(
        "layer_norm_fwd_1pass",
        dtype,
        rows,
        columns // ngroups,
        ngroups=ngroups,
        is_rms_norm=is_rms_norm,
        has_bias=bias is not None,
        gate="none" if z is None else "after_norm" if norm_before_gate else "before_norm",
        param_dtype=parameters_dtype(dtype, (columns,), weight=weight, bias=bias),
    )
    out = call_flattened(workload, {"x": x, "z": z, "weight": weight, "bias": bias}, eps=checked_eps(eps))
    return out["y"].view(x.shape), out.get("mean"), out["rstd"]
