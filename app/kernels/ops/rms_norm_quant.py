"""RMSNorm, quantised by given scales in one or two branches.

y = round((x * rstd * gamma + beta) / scales + zero_points),  or times the scales without `div_mode`
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import ClassVar, TypeVar, cast

import torch
import triton
import triton.language as tl

from ...core.catalogue.quantised import ZERO_POINT_INTEGERS
from ...core.chips import Chip
from ...core.errors import InputError
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, has_flags, parameters_dtype, split_shape
from ..calling import call_flattened, workload_of
from ..families.formats import FORMATS
from ..families.norms import norm_parameter, scaled_norm_footprint
from ..families.quantised import VENDOR_DTYPES, QuantisedOperator, static_quantisers, statically_scaled
from ..operator import VendorCall
from ..steps.affine import fold_scales, scaled
from ..steps.moments import row_moments
from ..steps.quantise import store_quantised
from ..tensors import Tensors, TensorSpec, optional, present
from ..tiles import first_row, load_tile, row_step
from ..tiling import Footprint

Parameter = TypeVar("Parameter", bound=torch.Tensor | None)


@triton.jit(do_not_specialize=["M"])
def rms_norm_quant_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, beta_ptr: tl.tensor, scales1_ptr: tl.tensor,
    scales2_ptr: tl.tensor, zero_points1_ptr: tl.tensor, zero_points2_ptr: tl.tensor, y1_ptr: tl.tensor,
    y2_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    FORMAT: tl.constexpr, DIVIDE: tl.constexpr, PER_TENSOR: tl.constexpr,
) -> None:  # fmt: skip
    first, step, row = first_row(BT), row_step(BT), tl.arange(0, BLOCK_N)
    gain1, offset1 = fold_scales(
        gamma_ptr, beta_ptr, row, N, scales1_ptr, zero_points1_ptr, DIVIDE, PER_TENSOR
    )
    gain2, offset2 = fold_scales(
        gamma_ptr, beta_ptr, row, N, scales2_ptr, zero_points2_ptr, DIVIDE, PER_TENSOR
    )
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        xh, _mean, rstd = row_moments(x_ptr, x_stride, rows, M, eps, N, BLOCK_N)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            if BLOCK_N < N:
                xh = load_tile(x_ptr, x_stride, rows, M, cols, N, N % BLOCK_N != 0) * rstd[:, None]
            for branch in tl.static_range(1 if y2_ptr is None else 2):
                gain, offset = (gain1, offset1) if branch == 0 else (gain2, offset2)
                scales = scales1_ptr if branch == 0 else scales2_ptr
                zeros = zero_points1_ptr if branch == 0 else zero_points2_ptr
                y = scaled(xh, gain, offset, gamma_ptr, beta_ptr, cols, N, scales, zeros, DIVIDE, PER_TENSOR)
                store_quantised(y1_ptr if branch == 0 else y2_ptr, rows, M, column, N, BT, BLOCK_N, y, FORMAT)


class RmsNormQuant(QuantisedOperator):
    kernel = rms_norm_quant_kernel
    compiled_in: ClassVar = {"FORMAT": "out_format", "DIVIDE": "div_mode", "PER_TENSOR": "per_tensor"}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        size = 1 if workload.flag("per_tensor") else workload.width
        scales, zeros = static_quantisers(workload, self.out_format(workload), size)
        norm = super().inputs(workload) | optional(workload, beta=norm_parameter(workload))
        others = optional(workload, scales2=scales, zero_points1=zeros, zero_points2=zeros)
        return {**norm, "scales1": scales, **others}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        y = self.out_format(workload).spec(*workload.shape)
        return present(y1=y, y2=y if workload.flag("has_scales2") else None)

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        out_format, second = workload.text("out_format"), workload.flag("has_scales2")
        offsets = (
            workload.flag("has_beta") or workload.flag(f"has_zero_points{branch}")
            for branch in range(1, 2 + second)
        )
        return scaled_norm_footprint(
            workload,
            variant,
            folded=1 + second + sum(offsets),
            loaded=len(self.inputs(workload)) - 1,
            masked=out_format == "int4",
            extra=2 * second if out_format == "int8" else 2 + 6 * second + 4 * (workload.dtype == "fp32"),
        )

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return statically_scaled(workload, super().reference(workload, inputs, rows)["y"], inputs)

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """Only a 950 has one. It takes one branch, and we know no dtype code for int4."""
        x, out_format = inputs["x"], workload.text("out_format")
        if x.device.type != "npu" or chip.family != "950" or "scales2" in inputs or out_format == "int4":
            return None
        return partial(
            torch.ops.npu.npu_rms_norm_quant_v2,
            x,
            inputs["gamma"],
            inputs["scales1"],
            offset=inputs.get("zero_points1"),
            beta=inputs.get("beta"),
            epsilon=self.scalars["eps"],
            div_mode=workload.flag("div_mode"),
            dst_dtype=VENDOR_DTYPES.get(out_format),
        )


def _quantisers_dtype(
    allowed: Collection[str], shape: Sequence[int], **tensors: torch.Tensor | None
) -> str | None:
    """Check that those given have one dtype, and each either this shape or one element."""
    dtype = None
    for name, tensor in tensors.items():
        if tensor is not None:
            dtype = dtype_of(name, tensor, (dtype,) if dtype else allowed)
            if tensor.numel() != 1 and tensor.shape != shape:
                raise InputError(
                    f"{name} must hold one element or match gamma, {list(shape)}, not {list(tensor.shape)}"
                )
    return dtype


def _without_unit_row(tensor: Parameter) -> Parameter:
    """[1, N] as [N]. The vendor takes either, for any x."""
    if isinstance(tensor, torch.Tensor) and tensor.ndim == 2 and tensor.shape[0] == 1:
        return cast(Parameter, tensor[0])
    return tensor


def rms_norm_quant(
    x: torch.Tensor,
    gamma: torch.Tensor,
    scales1: torch.Tensor,
    *,
    scales2: torch.Tensor | None = None,
    zero_points1: torch.Tensor | None = None,
    zero_points2: torch.Tensor | None = None,
    beta: torch.Tensor | None = None,
    div_mode: bool = True,
    out_format: str = "int8",
    eps: float = 1e-6,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Normalise over the dimensions of `gamma`, and return y / scales + zero_points for each branch.

    A parameter of shape [1, N] counts as one of shape [N]. fp8 comes as torch's float8 dtypes, and int4 as
    int32 that each hold eight values, the first lowest.

    Scales and zero points may also have one element; a mix of both sizes costs a copy.
    """
    dtype = dtype_of("x", x)
    dtype_of("gamma", gamma)
    dtype_of("scales1", scales1)
    gamma, beta = _without_unit_row(gamma), _without_unit_row(beta)
    rows, width = split_shape("gamma", gamma.shape, x)
    scales = {"scales1": _without_unit_row(scales1), "scales2": _without_unit_row(scales2)}
    zero_points = {
        "zero_points1": _without_unit_row(zero_points1),
        "zero_points2": _without_unit_row(zero_points2),
    }
    param_dtype = parameters_dtype(dtype, gamma.shape, gamma=gamma, beta=beta)
    scale_dtype = _quantisers_dtype((dtype, "fp32"), gamma.shape, **scales)
    zero_point_dtype = _quantisers_dtype((dtype, "fp32", *ZERO_POINT_INTEGERS), gamma.shape, **zero_points)
    quantisers = {name: tensor for name, tensor in (scales | zero_points).items() if tensor is not None}
    size = max(tensor.numel() for tensor in quantisers.values())
    workload = workload_of(
        "rms_norm_quant",
        dtype,
        rows,
        width,
        out_format=out_format,
        div_mode=div_mode,
        **has_flags(beta=beta, scales2=scales2, **zero_points),
        per_tensor=size < width,
        param_dtype=param_dtype,
        scale_dtype=scale_dtype or dtype,
        zero_point_dtype=zero_point_dtype or dtype,
    )
    expanded = {name: tensor.reshape(-1).expand(size) for name, tensor in quantisers.items()}
    out = call_flattened(workload, {"x": x, "gamma": gamma, "beta": beta, **expanded}, eps=checked_eps(eps))
    public = FORMATS[workload.text("out_format")].public
    ys = {name: public(y, x.shape[: x.ndim - gamma.ndim], gamma.shape) for name, y in out.items()}
    return ys["y1"], ys.get("y2")
