"""The gradient of RMSNorm, with dx quantised to int8."""

from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import as_vector, dtype_of
from ..calling import call, workload_of
from ..device.backward import backward_rows, backward_strips
from ..families.formats import INT8
from ..families.gradients import Kernels, nearest_dx
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, present
from .rms_norm_grad import RmsGradient, checked_inputs, rms_norm_grad_merge_kernel


@triton.jit
def _gain(scale_ptr: tl.tensor, DIVIDE: tl.constexpr) -> tl.tensor:
    scale = tl.load(scale_ptr).to(tl.float32)
    if DIVIDE:
        scale = 1.0 / scale
    return scale


@triton.jit(do_not_specialize=["M"])
def rms_norm_grad_quant_rows_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, scale_ptr: tl.tensor, offset_ptr: tl.tensor, slope_ptr: tl.tensor,
    dx_ptr: tl.tensor, dgamma_parts_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, DIVIDE: tl.constexpr,
) -> None:  # fmt: skip
    backward_rows(
        dy_ptr, dy_stride, x_ptr, x_stride, None, rstd_ptr, None, gamma_ptr, slope_ptr, None,
        dx_ptr, dgamma_parts_ptr, None, M, None, N, BT, BLOCK_N,
        _gain(scale_ptr, DIVIDE), None if offset_ptr is None else tl.load(offset_ptr).to(tl.float32),
    )  # fmt: skip


@triton.jit(do_not_specialize=["M", "lanes"])
def rms_norm_grad_quant_strips_kernel(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, scale_ptr: tl.tensor, offset_ptr: tl.tensor, slope_ptr: tl.tensor,
    dx_ptr: tl.tensor, dgamma_ptr: tl.tensor, dgamma_parts_ptr: tl.tensor, M: tl.tensor, lanes: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, DIVIDE: tl.constexpr,
) -> None:  # fmt: skip
    backward_strips(
        dy_ptr, dy_stride, x_ptr, x_stride, None, rstd_ptr, None, gamma_ptr, slope_ptr, None, dx_ptr,
        dgamma_ptr if dgamma_parts_ptr is None else dgamma_parts_ptr, None, M, lanes, None, N, BT, BLOCK_N,
        _gain(scale_ptr, DIVIDE), None if offset_ptr is None else tl.load(offset_ptr).to(tl.float32),
    )  # fmt: skip


class RmsNormGradQuant(RmsGradient):
    kernels = Kernels(
        rms_norm_grad_quant_rows_kernel, rms_norm_grad_quant_strips_kernel, rms_norm_grad_merge_kernel
    )

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {"DIVIDE": workload.flag("div_mode")}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        # A scale that spreads dx over the whole of int8, and saturates a few values.
        typical = 1 / 80 if workload.flag("div_mode") else 80
        scale = TensorSpec((1,), workload.text("scale_dtype"), None, typical, typical / 10)
        offset = TensorSpec((1,), "int32", None, mean=8, std=2) if workload.flag("has_offset") else None
        return present(**super().inputs(workload), scale=scale, offset=offset)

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
    """Returns dx / scale + offset in int8, or dx * scale + offset without `div_mode`, and dgamma in fp32."""
    dtype, param_dtype, inputs = checked_inputs(dy, x, rstd, gamma)
    if offset is not None:
        _one_value("offset", offset, ("int32",))
    workload = workload_of(
        "rms_norm_grad_quant",
        dtype,
        *inputs["x"].shape,
        div_mode=div_mode,
        has_offset=offset is not None,
        param_dtype=param_dtype,
        scale_dtype=_one_value("scale", scale, ("fp32", dtype)),
    )
    out = call(workload, inputs | {"scale": as_vector(scale), "offset": as_vector(offset)})
    return out["dx"].view(x.shape), out["dgamma"].view(gamma.shape)
