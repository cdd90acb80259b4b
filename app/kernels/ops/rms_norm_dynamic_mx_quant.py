"""RMSNorm, quantised to an MX format.

y = x * rstd * gamma + beta, rounded to the dtype of x and then divided by a power of two per 32 values
"""

from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.catalogue.quantised import HALF_DTYPES
from ...core.chips import Chip
from ...core.workload import Workload
from ...operators.tensors import TORCH_DTYPES
from ..arguments import checked_eps, dtype_of, parameters_dtype, split_shape
from ..calling import call_flattened, workload_of
from ..families.formats import FORMATS
from ..families.microscaling import BLOCK_PAIR, MicroscaledReference, scales_per_row
from ..families.norms import norm_parameter, scaled_norm_footprint
from ..families.quantised import VENDOR_DTYPES, QuantisedOperator
from ..operator import VendorCall
from ..steps.affine import fold_scales, scaled
from ..steps.microscaling import store_microscaled
from ..steps.moments import row_moments
from ..steps.quantise import round_to
from ..tensors import Tensors, TensorSpec, optional, per_row
from ..tiles import first_row, load_tile, row_step
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M"])
def rms_norm_dynamic_mx_quant_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, beta_ptr: tl.tensor, y_ptr: tl.tensor,
    mxscale_ptr: tl.tensor, rstd_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr,
    ROUND_MODE: tl.constexpr,
) -> None:  # fmt: skip
    first, step = first_row(BT), row_step(BT)
    gain, offset = fold_scales(gamma_ptr, beta_ptr, tl.arange(0, BLOCK_N), N)
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        xh, _mean, rstd = row_moments(x_ptr, x_stride, rows, M, eps, N, BLOCK_N, rstd_ptr=rstd_ptr)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            if BLOCK_N < N:
                xh = load_tile(x_ptr, x_stride, rows, M, cols, N, N % BLOCK_N != 0) * rstd[:, None]
            y = round_to(scaled(xh, gain, offset, gamma_ptr, beta_ptr, cols, N), x_ptr.dtype.element_ty)
            store_microscaled(y_ptr, mxscale_ptr, rows, M, column, N, y, FORMAT, SCALE_ALG, ROUND_MODE)


class RmsNormDynamicMxQuant(QuantisedOperator):
    kernel = rms_norm_dynamic_mx_quant_kernel
    compiled_in: ClassVar = {"FORMAT": "out_format", "SCALE_ALG": "scale_alg", "ROUND_MODE": "round_mode"}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return super().inputs(workload) | optional(workload, beta=norm_parameter(workload))

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {
            "y": self.out_format(workload).spec(*workload.shape),
            "mxscale": TensorSpec((workload.rows, scales_per_row(workload.width)), "uint8"),
            "rstd": per_row(workload),
        }

    def tile_multiple(self, workload: Workload) -> int:
        return BLOCK_PAIR

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        vectors = 1 + workload.flag("has_beta")
        # A row's few scales are padded to a UB block in each of their buffers.
        if self.out_format(workload).bits == 8:
            extra, row = 3.5, 512
        else:
            extra, row = (9, 512) if workload.text("round_mode") == "floor" else (0.3, 256)
        return scaled_norm_footprint(
            workload, variant, folded=vectors, loaded=vectors, masked=False, extra=extra, row=row
        )

    def mismatch(self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors) -> str | None:
        if name == "rstd":
            return super().mismatch(workload, name, actual, expected)
        reference = MicroscaledReference(
            expected["y"],
            TORCH_DTYPES[workload.dtype],
            self.out_format(workload),
            workload.number("scale_alg"),
            workload.text("round_mode"),
        )
        return reference.element_mismatch(actual) if name == "y" else reference.scale_mismatch(actual)

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if inputs["x"].device.type != "npu" or chip.family != "950":
            return None
        return partial(
            torch.ops.npu.npu_rms_norm_dynamic_mx_quant,
            inputs["x"],
            inputs["gamma"],
            beta=inputs.get("beta"),
            epsilon=self.scalars["eps"],
            scale_alg=workload.number("scale_alg"),
            round_mode=workload.text("round_mode"),
            dst_type=VENDOR_DTYPES[workload.text("out_format")],
        )


def rms_norm_dynamic_mx_quant(
    x: torch.Tensor,
    gamma: torch.Tensor,
    *,
    beta: torch.Tensor | None = None,
    out_format: str = "e2m1",
    scale_alg: int = 0,
    round_mode: str = "rint",
    eps: float = 1e-6,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Normalise the last axis, round to the dtype of x, and quantise in blocks of 32.

    Returns y, as a float8 dtype or as uint8 that each hold two fp4, the first lowest; each block's e8m0
    scale, as uint8 of [..., pairs of blocks, 2]; and rstd in fp32 as [..., 1].

    A block's scale is 2^(byte - 127), and the bytes are padded with 0. `scale_alg=0` (OCP) gives a block's
    largest magnitude the format's highest exponent, so it may saturate. `scale_alg=1` (cuBLAS, fp8 only)
    divides that magnitude by the format's largest, and rounds up to a power of two.

    A block of zeros has byte 0, and one with infinity or NaN has byte 255. Both give y = 0, and under
    `scale_alg=0` so does any other block whose byte is 0. `round_mode="round"` takes ties away from zero.
    """
    dtype = dtype_of("x", x, HALF_DTYPES)
    dtype_of("gamma", gamma)
    rows, width = split_shape("gamma", gamma.shape, x)
    workload = workload_of(
        "rms_norm_dynamic_mx_quant",
        dtype,
        rows,
        width,
        out_format=out_format,
        scale_alg=scale_alg,
        round_mode=round_mode,
        has_beta=beta is not None,
        param_dtype=parameters_dtype(dtype, x.shape[-1:], gamma=gamma, beta=beta),
    )
    out = call_flattened(workload, {"x": x, "gamma": gamma, "beta": beta}, eps=checked_eps(eps))
    leading = x.shape[:-1]
    return (
        FORMATS[workload.text("out_format")].public(out["y"], leading, gamma.shape),
        out["mxscale"].view(*leading, scales_per_row(width) // 2, 2),
        out["rstd"].view(*leading, 1),
    )
