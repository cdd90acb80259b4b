"""The gradient of LayerNorm.

xh = (x - mean) * rstd;  g = dy * weight
dx = (g - mean(g) - xh * mean(g * xh)) * rstd;  dweight and dbias are the column sums of dy * xh and of dy
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.errors import InputError, quoted
from ...core.workload import Workload
from ...operators.tensors import TORCH_DTYPES
from ..arguments import checked_eps, dtype_of, expect, has_flags, split_shape
from ..calling import call_flattened, workload_of
from ..families.gradients import NormGradient, gradients, is_statistic, statistic_dtype
from ..operator import VendorCall
from ..steps.backward import add_parts, row_mean, row_sums, store_sums
from ..steps.groups import strip_of, task_range
from ..tensors import Tensors, TensorSpec, activation, optional, parameter, per_row
from ..tiles import first_row, load_columns, load_rows, load_tile, row_step, store_rows, store_tile

_OUTPUTS = ("dx", "dweight", "dbias")


@triton.jit(do_not_specialize=["M"])
def layer_norm_grad_rows_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, weight_ptr: tl.tensor, slope_ptr: tl.tensor,
    drift_ptr: tl.tensor, dx_ptr: tl.tensor, dweight_parts_ptr: tl.tensor, dbias_parts_ptr: tl.tensor,
    M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    if slope_ptr is not None:
        for start in range(first_row(BT), M, row_step(BT)):
            rows = start + tl.arange(0, BT)
            mean = load_rows(mean_ptr, rows, M)
            slope, drift = row_sums(dy_ptr, dy_stride, x_ptr, x_stride, weight_ptr, rows, M, N, BLOCK_N, mean)
            store_rows(slope_ptr, rows, M, slope * _rstd(rstd_ptr, variance_ptr, rows, M, eps) * (1.0 / N))
            store_rows(drift_ptr, rows, M, drift * (1.0 / N))
    else:
        layer_norm_grad_strips_kernel(
            dy_ptr, dy_stride, x_ptr, x_stride, mean_ptr, rstd_ptr, variance_ptr, weight_ptr, slope_ptr,
            drift_ptr, dx_ptr, dweight_ptr=None, dweight_parts_ptr=dweight_parts_ptr, dbias_ptr=None,
            dbias_parts_ptr=dbias_parts_ptr, M=M, lanes=None, eps=eps, N=N, BT=BT, BLOCK_N=BLOCK_N,
        )  # fmt: skip


@triton.jit(do_not_specialize=["M", "lanes"])
def layer_norm_grad_strips_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, weight_ptr: tl.tensor, slope_ptr: tl.tensor,
    drift_ptr: tl.tensor, dx_ptr: tl.tensor, dweight_ptr: tl.tensor, dweight_parts_ptr: tl.tensor,
    dbias_ptr: tl.tensor, dbias_parts_ptr: tl.tensor, M: tl.tensor, lanes: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    STRIPS: tl.constexpr = (N + BLOCK_N - 1) // BLOCK_N
    dweights = dweight_ptr if dweight_parts_ptr is None else dweight_parts_ptr
    dbiases = dbias_ptr if dbias_parts_ptr is None else dbias_parts_ptr
    first_task, tasks, programs = task_range(STRIPS, lanes, lanes is not None)
    for task in range(first_task, tasks, programs):
        lane, count, column = strip_of(task, STRIPS, lanes, BLOCK_N)
        cols = column + tl.arange(0, BLOCK_N)
        weight = None if weight_ptr is None else load_columns(weight_ptr, cols, N, RAGGED)
        dweight, dbias = tl.zeros((BLOCK_N,), tl.float32), tl.zeros((BLOCK_N,), tl.float32)
        for start in range(lane * BT, M, count * BT):
            rows = start + tl.arange(0, BT)
            dy = load_tile(dy_ptr, dy_stride, rows, M, cols, N, RAGGED)
            if dbiases is not None:
                dbias += tl.sum(dy, 0)
            rstd = _rstd(rstd_ptr, variance_ptr, rows, M, eps)
            x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
            xh = (x - load_rows(mean_ptr, rows, M)[:, None]) * rstd[:, None]
            if dweights is not None:
                dweight += tl.sum(dy * xh, 0)
            if dx_ptr is not None and (slope_ptr is not None or lanes is None):
                g = dy if weight is None else dy * weight
                slope, drift = row_mean(g * xh, slope_ptr, rows, M, N), row_mean(g, drift_ptr, rows, M, N)
                dx = (g - drift[:, None] - xh * slope[:, None]) * rstd[:, None]
                store_tile(dx_ptr, N, rows, M, cols, N, RAGGED, dx)
        store_sums(dweights, lane, cols, N, RAGGED, dweight)
        store_sums(dbiases, lane, cols, N, RAGGED, dbias)


@triton.jit
def _rstd(
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, eps: tl.tensor
) -> tl.tensor:
    if variance_ptr is not None:
        # With eps 0, a variance of 0 in the padding would put NaN into the column sums.
        rstd = 1.0 / tl.sqrt(tl.load(variance_ptr + rows, mask=rows < M, other=1.0).to(tl.float32) + eps)
    else:
        rstd = load_rows(rstd_ptr, rows, M)
    return rstd


@triton.jit(do_not_specialize=["parts"])
def layer_norm_grad_merge_kernel(
    dweight_parts_ptr: tl.tensor, dweight_ptr: tl.tensor, dbias_parts_ptr: tl.tensor, dbias_ptr: tl.tensor,
    parts: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    add_parts(dweight_parts_ptr, dweight_ptr, parts, N, BT, BLOCK_N)
    add_parts(dbias_parts_ptr, dbias_ptr, parts, N, BT, BLOCK_N)


class LayerNormGrad(NormGradient):
    scalars: ClassVar = {"eps": 1e-5}
    kernels = layer_norm_grad_rows_kernel, layer_norm_grad_strips_kernel, layer_norm_grad_merge_kernel
    centred = True

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        statistic = per_row(workload, workload.text("stat_dtype"))
        weight = parameter(workload.width, workload.text("param_dtype"), mean=1)
        return {
            "dy": activation(workload, mean=0.25),
            "x": activation(workload, mean=0.5, std=2),
            "mean": statistic,
            "variance" if workload.flag("has_variance") else "rstd": statistic,
        } | optional(workload, weight=weight)

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        total = parameter(workload.width, workload.text("param_dtype"))
        return {name: activation(workload) if name == "dx" else total for name in _asked_for(workload)}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        inputs = super().make_inputs(workload, seed)
        x = inputs["x"].float()
        mean = x.mean(1)
        variance = (x - mean[:, None]).square_().mean(1)
        saved = {"mean": mean, "variance": variance, "rstd": (variance + self.scalars["eps"]).rsqrt()}
        return {name: saved.get(name, tensor).to(tensor.dtype) for name, tensor in inputs.items()}

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        rstd = inputs["rstd"] if "rstd" in inputs else (inputs["variance"] + self.scalars["eps"]).rsqrt()
        return gradients(inputs, rstd, inputs.get("weight"), ("dweight", "dbias"))

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        if workload.flag("has_variance"):
            return None
        mean, rstd = (inputs[name][:, None] for name in ("mean", "rstd"))
        mask = [name in _asked_for(workload) for name in _OUTPUTS]
        return partial(
            layer_norm_grad, inputs["dy"], inputs["x"], mean, rstd, inputs.get("weight"), output_mask=mask
        )

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if workload.flag("has_variance"):
            return None
        dy, x, param_dtype = inputs["dy"], inputs["x"], TORCH_DTYPES[workload.text("param_dtype")]
        ones = x.new_ones(workload.width, dtype=param_dtype)
        # PyTorch saves the statistics in fp32 on a device, and like the parameters on the CPU.
        saved_dtype = param_dtype if x.device.type == "cpu" else torch.float32
        mean, rstd = (inputs[name][:, None].to(saved_dtype) for name in ("mean", "rstd"))
        mask = [name in _asked_for(workload) for name in _OUTPUTS]
        # Given no weight or bias, torch_npu would fill one in on every call.
        weight, bias = inputs.get("weight", ones), ones
        backward = torch.ops.aten.native_layer_norm_backward
        return partial(backward, dy, x, [workload.width], mean, rstd, weight, bias, mask)


def _asked_for(workload: Workload) -> list[str]:
    return [name for name, digit in zip(_OUTPUTS, workload.text("output_mask"), strict=True) if digit == "1"]


def _spelled(output_mask: Sequence[bool]) -> str:
    if not isinstance(output_mask, Sequence) or [flag in (0, 1) for flag in output_mask] != [True] * 3:
        raise InputError(f"output_mask must be three booleans, not {quoted(output_mask)}")
    return "".join("1" if flag else "0" for flag in output_mask)


def _normalised_shape(x: torch.Tensor, mean: torch.Tensor) -> torch.Size:
    """Without a weight, the fewest last axes of `x` that leave one row for each mean."""
    dtype_of("mean", mean)
    return x.shape[-next((axes for axes in range(1, x.ndim + 1) if is_statistic(mean, x, axes)), 1) :]


def layer_norm_grad(
    dy: torch.Tensor,
    x: torch.Tensor,
    mean: torch.Tensor,
    rstd: torch.Tensor | None,
    weight: torch.Tensor | None,
    *,
    variance: torch.Tensor | None = None,
    eps: float = 1e-5,
    output_mask: Sequence[bool] = (True, True, True),
) -> tuple[torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]:
    """Returns dx, dweight and dbias, each None unless `output_mask` asks for it.

    Give either `rstd`, or `variance` with the forward pass's `eps`. dweight and dbias are like `weight`;
    if that is None it counts as ones of the dtype of x.
    """
    dtype, mask, eps = dtype_of("dy", dy), _spelled(output_mask), checked_eps(eps)
    expect("x", x, dy.shape, (dtype,))
    param_dtype = dtype if weight is None else dtype_of("weight", weight)
    shape = _normalised_shape(x, mean) if weight is None else weight.shape
    rows, width = split_shape("x" if weight is None else "weight", shape, x)
    if (rstd is None) == (variance is None):
        raise InputError("give either rstd or variance, and None for the other")
    stat_dtype = statistic_dtype("mean", mean, x, len(shape), ("fp32", dtype))
    spread = {"rstd": rstd, "variance": variance}
    for name, tensor in spread.items():
        if tensor is not None:
            statistic_dtype(name, tensor, x, len(shape), (stat_dtype,))
    if mask == "000":
        return None, None, None
    workload = workload_of(
        "layer_norm_grad",
        dtype,
        rows,
        width,
        output_mask=mask,
        **has_flags(variance=variance, weight=weight),
        param_dtype=param_dtype,
        stat_dtype=stat_dtype,
    )
    out = call_flattened(workload, {"dy": dy, "x": x, "mean": mean, **spread, "weight": weight}, eps=eps)
    shaped = {name: tensor.view(x.shape if name == "dx" else shape) for name, tensor in out.items()}
    return shaped.get("dx"), shaped.get("dweight"), shaped.get("dbias")
