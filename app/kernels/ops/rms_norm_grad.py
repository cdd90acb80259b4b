"""The gradient of RMSNorm.

xh = x * rstd;  g = dy * gamma
dx = (g - xh * mean(g * xh)) * rstd;  dgamma is the column sums of dy * xh
"""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import dtype_of, expect, split_shape
from ..calling import call_flattened, workload_of
from ..families.gradients import NormGradient, gradients, statistic_dtype
from ..operator import VendorCall
from ..steps.backward import add_parts, load_rms_tile, row_mean, store_rms_slopes, store_sums
from ..steps.groups import strip_of, task_range
from ..tensors import Tensors, TensorSpec, activation, parameter, per_row
from ..tiles import load_columns, store_tile

_FORWARD_EPS = 1e-6


@triton.jit(do_not_specialize=["M"])
def rms_norm_grad_rows_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, slope_ptr: tl.tensor, dx_ptr: tl.tensor, dgamma_parts_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    if slope_ptr is not None:
        store_rms_slopes(
            dy_ptr, dy_stride, x_ptr, x_stride, rstd_ptr, gamma_ptr, slope_ptr, M, N, BT, BLOCK_N
        )
    else:
        rms_norm_grad_strips_kernel(
            dy_ptr, dy_stride, x_ptr, x_stride, rstd_ptr, gamma_ptr, slope_ptr, dx_ptr, dgamma_ptr=None,
            dgamma_parts_ptr=dgamma_parts_ptr, M=M, lanes=None, N=N, BT=BT, BLOCK_N=BLOCK_N,
        )  # fmt: skip


@triton.jit(do_not_specialize=["M", "lanes"])
def rms_norm_grad_strips_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, slope_ptr: tl.tensor, dx_ptr: tl.tensor, dgamma_ptr: tl.tensor,
    dgamma_parts_ptr: tl.tensor, M: tl.tensor, lanes: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    STRIPS: tl.constexpr = (N + BLOCK_N - 1) // BLOCK_N
    dgammas = dgamma_ptr if dgamma_parts_ptr is None else dgamma_parts_ptr
    first_task, tasks, programs = task_range(STRIPS, lanes, lanes is not None)
    for task in range(first_task, tasks, programs):
        lane, count, column = strip_of(task, STRIPS, lanes, BLOCK_N)
        cols = column + tl.arange(0, BLOCK_N)
        gamma = load_columns(gamma_ptr, cols, N, RAGGED)
        dgamma = tl.zeros((BLOCK_N,), tl.float32)
        for start in range(lane * BT, M, count * BT):
            rows = start + tl.arange(0, BT)
            dy, xh, rstd = load_rms_tile(dy_ptr, dy_stride, x_ptr, x_stride, rstd_ptr, rows, M, cols, N)
            if dgammas is not None:
                dgamma += tl.sum(dy * xh, 0)
            if slope_ptr is not None or lanes is None:
                g = dy * gamma
                dx = (g - xh * row_mean(g * xh, slope_ptr, rows, M, N)[:, None]) * rstd[:, None]
                store_tile(dx_ptr, N, rows, M, cols, N, RAGGED, dx)
        store_sums(dgammas, lane, cols, N, RAGGED, dgamma)


@triton.jit(do_not_specialize=["parts"])
def rms_norm_grad_merge_kernel(
    dgamma_parts_ptr: tl.tensor, dgamma_ptr: tl.tensor, parts: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    add_parts(dgamma_parts_ptr, dgamma_ptr, parts, N, BT, BLOCK_N)


class RmsGradient(NormGradient):
    """What the plain and the quantised operator share."""

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {
            "dy": activation(workload, mean=0.25),
            "x": activation(workload, mean=0.5, std=2),
            "rstd": per_row(workload),
            "gamma": parameter(workload.width, workload.text("param_dtype"), mean=1),
        }

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"dx": activation(workload), "dgamma": parameter(workload.width, "fp32")}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        inputs = super().make_inputs(workload, seed)
        return inputs | {"rstd": (inputs["x"].float().square().mean(1) + _FORWARD_EPS).rsqrt()}

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return gradients(inputs, inputs["rstd"], inputs["gamma"])


class RmsNormGrad(RmsGradient):
    kernels = rms_norm_grad_rows_kernel, rms_norm_grad_strips_kernel, rms_norm_grad_merge_kernel

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        return partial(rms_norm_grad, inputs["dy"], inputs["x"], inputs["rstd"], inputs["gamma"])

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        dy, x, gamma = inputs["dy"], inputs["x"], inputs["gamma"]
        if x.device.type == "npu":
            return partial(torch.ops.npu.npu_rms_norm_backward, dy, x, gamma, inputs["rstd"][:, None])
        x, gamma = x.detach().requires_grad_(), gamma.detach().requires_grad_()
        with torch.enable_grad():
            y = torch.nn.functional.rms_norm(x, gamma.shape, gamma, _FORWARD_EPS)
        return partial(torch.autograd.grad, y, (x, gamma), dy, retain_graph=True)


def checked_arguments(
    dy: torch.Tensor, x: torch.Tensor, rstd: torch.Tensor, gamma: torch.Tensor
) -> tuple[str, str, int, int]:
    """The dtype, the dtype of gamma, the rows and the width."""
    dtype, param_dtype = dtype_of("dy", dy), dtype_of("gamma", gamma)
    expect("x", x, dy.shape, (dtype,))
    rows, width = split_shape("gamma", gamma.shape, x)
    statistic_dtype("rstd", rstd, x, gamma.ndim, ("fp32",))
    return dtype, param_dtype, rows, width


def rms_norm_grad(
    dy: torch.Tensor, x: torch.Tensor, rstd: torch.Tensor, gamma: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns dx, and dgamma in fp32. `rstd` is that of `rms_norm`."""
    dtype, param_dtype, rows, width = checked_arguments(dy, x, rstd, gamma)
    workload = workload_of("rms_norm_grad", dtype, rows, width, param_dtype=param_dtype)
    out = call_flattened(workload, {"dy": dy, "x": x, "rstd": rstd, "gamma": gamma})
    return out["dx"].view(x.shape), out["dgamma"].view(gamma.shape)
