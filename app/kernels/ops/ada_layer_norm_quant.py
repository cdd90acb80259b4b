"""Adaptive LayerNorm, quantised with a scale for each row.

n = (((x - mean) * rstd * weight + bias) * (1 + scale) + shift) * smooth_scales
y = round(n / quant_scale),  where quant_scale = max|n| over the row / the format's largest value
"""

from dataclasses import replace
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import checked_eps, expect
from ..calling import call_flattened
from ..families.formats import FORMATS
from ..families.modulation import ModulatedOperator, modulated_arguments
from ..families.quantised import QuantisedOperator, dynamically_scaled
from ..operator import VendorCall
from ..steps.affine import fold_modulation, modulated
from ..steps.groups import sequence_rows, task_range
from ..steps.moments import row_moments
from ..steps.quantise import row_divisor, row_peak, store_divided
from ..tensors import Tensors, TensorSpec, optional, parameter, per_row
from ..tiles import larger, load_tile
from ..tiling import Footprint


@triton.jit(do_not_specialize=["G", "M", "lanes"])
def ada_layer_norm_quant_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, scale_ptr: tl.tensor, scale_stride: tl.tensor,
    shift_ptr: tl.tensor, shift_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    smooth_scales_ptr: tl.tensor, y_ptr: tl.tensor, quant_scale_ptr: tl.tensor, G: tl.tensor, M: tl.tensor,
    lanes: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    BATCHED: tl.constexpr, FORMAT: tl.constexpr,
) -> None:  # fmt: skip
    """G sequences of M rows, each with its own scale and shift."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first_task, tasks, programs = task_range(G, lanes, BATCHED)
    for task in range(first_task, tasks, programs):
        sequence = tl.cast(task % G, tl.int64) if BATCHED else 0
        scale, shift = scale_ptr + sequence * scale_stride, shift_ptr + sequence * shift_stride
        first, step, end = sequence_rows(task, G, M, lanes, BT, BATCHED)
        row, smooth = tl.arange(0, BLOCK_N), smooth_scales_ptr
        gain, offset = fold_modulation(weight_ptr, bias_ptr, scale, shift, end, row, N, smooth)
        for start in range(first, end, step):
            rows = start + tl.arange(0, BT)
            xh, mean, rstd = row_moments(x_ptr, x_stride, rows, end, eps, N, BLOCK_N, CENTRED=True)
            peak = tl.zeros((BT,), tl.float32)
            # Sweep 0 finds each row's largest magnitude, and sweep 1 stores.
            for sweep in tl.static_range(2):
                if sweep == 1:
                    divisor = row_divisor(quant_scale_ptr, rows, end, peak, FORMAT)
                for column in range(0, N, BLOCK_N):
                    cols = column + tl.arange(0, BLOCK_N)
                    if BLOCK_N < N:
                        x = load_tile(x_ptr, x_stride, rows, end, cols, N, RAGGED)
                        xh = (x - mean[:, None]) * rstd[:, None]
                    y = modulated(xh, gain, offset, weight_ptr, bias_ptr, scale, shift, end, cols, N, smooth)
                    if sweep == 0:
                        peak = larger(peak, row_peak(y)) if BLOCK_N < N else row_peak(y)
                    else:
                        store_divided(y_ptr, rows, end, column, N, BT, BLOCK_N, y / divisor, FORMAT)


class AdaLayerNormQuant(ModulatedOperator, QuantisedOperator):
    kernel = ada_layer_norm_quant_kernel
    compiled_in: ClassVar = {"FORMAT": "out_format"}
    growth_on_950 = 1.5

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        smooth = parameter(workload.width, workload.dtype, mean=1)
        return super().inputs(workload) | optional(workload, smooth_scales=smooth)

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": self.out_format(workload).spec(*workload.shape), "quant_scale": per_row(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        plain = super().footprint(workload, variant)
        return replace(plain, element=plain.element + 2 * (workload.text("out_format") != "int8"))

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        exact = super().reference(workload, inputs, rows)["y"]
        y, scale = dynamically_scaled(exact, inputs.get("smooth_scales"), self.out_format(workload))
        return {"y": y, "quant_scale": scale}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if inputs["x"].device.type != "npu" or workload.text("out_format") != "int8":
            return None
        norm, smooth = self.composed(workload, inputs), inputs.get("smooth_scales")
        return lambda: torch.ops.npu.npu_dynamic_quant(norm(), smooth_scales=smooth)


def ada_layer_norm_quant(
    x: torch.Tensor,
    scale: torch.Tensor,
    shift: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    *,
    smooth_scales: torch.Tensor | None = None,
    out_format: str = "int8",
    eps: float = 1e-5,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`ada_layer_norm` times `smooth_scales`, as y in int8 or a float8 dtype and an fp32 scale for each row.

    A row of zeros has scale 0.

    Any other row's scale is its largest magnitude over the top of the format's range.
    """
    workload, inputs = modulated_arguments(
        "ada_layer_norm_quant",
        x,
        scale,
        shift,
        weight,
        bias,
        has_smooth_scales=smooth_scales is not None,
        out_format=out_format,
    )
    if smooth_scales is not None:
        expect("smooth_scales", smooth_scales, x.shape[-1:], (workload.dtype,))
    out = call_flattened(workload, inputs | {"smooth_scales": smooth_scales}, eps=checked_eps(eps))
    y = FORMATS[workload.text("out_format")].public(out["y"], x.shape[:-1], x.shape[-1:])
    return y, out["quant_scale"].view(x.shape[:-1])
