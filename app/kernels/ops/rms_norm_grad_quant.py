"""The gradient of RMSNorm, with dx quantised to int8.

dx = round((g - xh * mean(g * xh)) * rstd / scale + offset),  or times the scale without `div_mode`
"""

from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import dtype_of
from ..calling import call_flattened, workload_of
from ..families.formats import INT8
from ..families.gradients import nearest_dx
from ..operator import VendorCall
from ..steps.backward import load_rms_tile, row_mean, store_rms_slopes, store_sums
from ..steps.groups import strip_of, task_range
from ..steps.quantise import store_quantised
from ..tensors import Tensors, TensorSpec, optional
from ..tiles import load_columns
from .rms_norm_grad import RmsGradient, checked_arguments, rms_norm_grad_merge_kernel


@triton.jit(do_not_specialize=["M"])
def rms_norm_grad_quant_rows_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, scale_ptr: tl.tensor, offset_ptr: tl.tensor, slope_ptr: tl.tensor,
    dx_ptr: tl.tensor, dgamma_parts_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, DIVIDE: tl.constexpr,
) -> None:  # fmt: skip
    if slope_ptr is not None:
        store_rms_slopes(
            dy_ptr, dy_stride, x_ptr, x_stride, rstd_ptr, gamma_ptr, slope_ptr, M, N, BT, BLOCK_N
        )
    else:
        rms_norm_grad_quant_strips_kernel(
            dy_ptr, dy_stride, x_ptr, x_stride, rstd_ptr, gamma_ptr, scale_ptr, offset_ptr, slope_ptr, dx_ptr,
            dgamma_ptr=None, dgamma_parts_ptr=dgamma_parts_ptr, M=M, lanes=None, N=N, BT=BT, BLOCK_N=BLOCK_N,
            DIVIDE=DIVIDE,
        )  # fmt: skip


@triton.jit(do_not_specialize=["M", "lanes"])
def rms_norm_grad_quant_strips_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, scale_ptr: tl.tensor, offset_ptr: tl.tensor, slope_ptr: tl.tensor,
    dx_ptr: tl.tensor, dgamma_ptr: tl.tensor, dgamma_parts_ptr: tl.tensor, M: tl.tensor, lanes: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, DIVIDE: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    STRIPS: tl.constexpr = (N + BLOCK_N - 1) // BLOCK_N
    scale = tl.load(scale_ptr).to(tl.float32)
    gain = 1.0 / scale if DIVIDE else scale
    offset = None if offset_ptr is None else tl.load(offset_ptr).to(tl.float32)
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
                dx = (g - xh * row_mean(g * xh, slope_ptr, rows, M, N)[:, None]) * (rstd * gain)[:, None]
                dx = dx if offset is None else dx + offset
                store_quantised(dx_ptr, rows, M, column, N, BT, BLOCK_N, dx, "int8")
        store_sums(dgammas, lane, cols, N, RAGGED, dgamma)


class RmsNormGradQuant(RmsGradient):
    kernels = rms_norm_grad_quant_rows_kernel, rms_norm_grad_quant_strips_kernel, rms_norm_grad_merge_kernel

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {"DIVIDE": workload.flag("div_mode")}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        # A scale that spreads dx over the whole of int8, and saturates a few values.
        typical = 1 / 80 if workload.flag("div_mode") else 80
        scale = TensorSpec((1,), workload.text("scale_dtype"), None, typical, typical / 10)
        offset = TensorSpec((1,), "int32", None, mean=8, std=2)
        return super().inputs(workload) | {"scale": scale} | optional(workload, offset=offset)

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return super().outputs(workload) | {"dx": INT8.spec(*workload.shape)}

    def column_multiple(self, workload: Workload, chip: Chip) -> int:
        return chip.alignment

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        """dx is left as it is before the rounding."""
        out = super().reference(workload, inputs, rows)
        gain = 1 / inputs["scale"] if workload.flag("div_mode") else inputs["scale"]
        dx = out["dx"] * gain + inputs.get("offset", 0)
        return out | {"dx": dx, "largest_term": out["largest_term"] * gain.abs()}

    def mismatch(self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors) -> str | None:
        if name == "dx":
            return INT8.mismatch(actual, nearest_dx(actual, expected))
        return super().mismatch(workload, name, actual, expected)

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if inputs["x"].device.type != "npu" or chip.family != "950":
            return None
        return partial(
            torch.ops.npu._npu_rms_norm_backward_quant,
            inputs["dy"],
            inputs["x"],
            inputs["rstd"][:, None],
            inputs["gamma"],
            inputs["scale"],
            offset_x=inputs.get("offset"),
            div_mode=workload.flag("div_mode"),
        )


def _one_value(name: str, tensor: torch.Tensor, dtypes: tuple[str, ...]) -> str:
    dtype = dtype_of(name, tensor, dtypes)
    if tensor.numel() != 1:
        raise InputError(f"{name} must hold one value, not shape {list(tensor.shape)}")
    return dtype


def rms_norm_grad_quant(
    dy: torch.Tensor,
    x: torch.Tensor,
    rstd: torch.Tensor,
    gamma: torch.Tensor,
    scale: torch.Tensor,
    *,
    offset: torch.Tensor | None = None,
    div_mode: bool = True,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns dx / scale + offset in int8, or dx * scale + offset without `div_mode`, and dgamma in fp32.

    The scale is folded into rstd, so a value near a tie can be one step off.
    """
    dtype, param_dtype, rows, width = checked_arguments(dy, x, rstd, gamma)
    if offset is not None:
        _one_value("offset", offset, ("int32",))
    workload = workload_of(
        "rms_norm_grad_quant",
        dtype,
        rows,
        width,
        div_mode=div_mode,
        has_offset=offset is not None,
        param_dtype=param_dtype,
        scale_dtype=_one_value("scale", scale, ("fp32", dtype)),
    )
    inputs = {"dy": dy, "x": x, "rstd": rstd, "gamma": gamma, "scale": scale, "offset": offset}
    out = call_flattened(workload, inputs)
    return out["dx"].view(x.shape), out["dgamma"].view(gamma.shape)
