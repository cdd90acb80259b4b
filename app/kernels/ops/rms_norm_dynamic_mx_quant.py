"""RMSNorm, quantised to an MX format."""

from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.catalogue.quantised import HALF_DTYPES
from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import as_rows, as_vector, checked_eps, dtype_of, parameters_dtype, split_shape
from ..calling import call, workload_of
from ..device.microscaling import BLOCK_PAIR, MicroscaledReference, scales_per_row
from ..device.normalise import normalised
from ..device.scaled_norm import scaled_norm_rows
from ..families.formats import FORMATS
from ..families.quantised import VENDOR_DTYPES, QuantisedOperator
from ..families.scaled_norm import scaled_norm_footprint
from ..launch import Launch, row_launch
from ..operator import VendorCall
from ..tensors import TORCH_DTYPES, Tensors, TensorSpec, activation, parameter, per_row, present
from ..tiles import first_row, row_step
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M"])
def rms_norm_dynamic_mx_quant_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, beta_ptr: tl.tensor, y_ptr: tl.tensor,
    mxscale_ptr: tl.tensor, rstd_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr,
    ROUND_MODE: tl.constexpr,
) -> None:  # fmt: skip
    scaled_norm_rows(
        x_ptr, x_stride, gamma_ptr, beta_ptr, y_ptr, first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N,
        CENTRED=False, SCALING="block", FORMAT=FORMAT, rstd_ptr=rstd_ptr, out_scales1_ptr=mxscale_ptr,
        SCALE_ALG=SCALE_ALG, ROUND_MODE=ROUND_MODE,
    )  # fmt: skip


class RmsNormDynamicMxQuant(QuantisedOperator):
    scalars: ClassVar = {"eps": 1e-6}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        width, dtype = workload.width, workload.text("param_dtype")
        return present(
            x=activation(workload, mean=0.5),
            gamma=parameter(width, dtype, mean=1),
            beta=parameter(width, dtype) if workload.flag("has_beta") else None,
        )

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
        extra = (
            3.5 if self.out_format(workload).bits == 8 else 5 + 4 * (workload.text("round_mode") != "rint")
        )
        # A row's few scales are padded to a UB block in each of their buffers.
        return scaled_norm_footprint(
            workload, variant, folded=vectors, loaded=vectors, masked=False, extra=extra, row=512
        )

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        constants = {
            "FORMAT": workload.attr("out_format"),
            "SCALE_ALG": workload.attr("scale_alg"),
            "ROUND_MODE": workload.attr("round_mode"),
        }
        return [row_launch(rms_norm_dynamic_mx_quant_kernel, workload, config, chip, **constants)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return normalised(
            inputs["x"], self.scalars["eps"], inputs["gamma"], inputs.get("beta"), centred=False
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
    inputs = {"x": as_rows(x, rows, width), "gamma": as_vector(gamma), "beta": as_vector(beta)}
    out = call(workload, inputs, eps=checked_eps(eps))
    leading = x.shape[:-1]
    return (
        FORMATS[workload.text("out_format")].public(out["y"], leading, gamma.shape),
        out["mxscale"].view(*leading, scales_per_row(width) // 2, 2),
        out["rstd"].view(*leading, 1),
    )
