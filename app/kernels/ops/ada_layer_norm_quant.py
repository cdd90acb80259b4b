"""Adaptive LayerNorm, quantised with a scale for each row."""

from dataclasses import replace

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import as_vector, checked_eps, expect
from ..calling import call
from ..families.formats import FORMATS
from ..families.modulation import ModulatedOperator, modulate_sequences, modulated_arguments
from ..families.quantised import QuantisedOperator, dynamically_scaled
from ..launch import Launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, parameter, per_row, present
from ..tiling import Footprint


@triton.jit(do_not_specialize=["G", "M", "lanes"])
def ada_layer_norm_quant_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, scale_ptr: tl.tensor, scale_stride: tl.tensor,
    shift_ptr: tl.tensor, shift_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    smooth_scales_ptr: tl.tensor, y_ptr: tl.tensor, quant_scale_ptr: tl.tensor, G: tl.tensor, M: tl.tensor,
    lanes: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    BATCHED: tl.constexpr, FORMAT: tl.constexpr,
) -> None:  # fmt: skip
    modulate_sequences(
        x_ptr, x_stride, scale_ptr, scale_stride, shift_ptr, shift_stride, weight_ptr, bias_ptr,
        smooth_scales_ptr, y_ptr, None, None, quant_scale_ptr, G, M, lanes, eps, N, BT, BLOCK_N, BATCHED,
        "row", FORMAT,
    )  # fmt: skip


class AdaLayerNormQuant(ModulatedOperator, QuantisedOperator):
    growth_on_950 = 1.5

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        smooth = parameter(workload.width, workload.dtype, mean=1)
        return super().inputs(workload) | present(
            smooth_scales=smooth if workload.flag("has_smooth_scales") else None
        )

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": self.out_format(workload).spec(*workload.shape), "quant_scale": per_row(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        plain = super().footprint(workload, variant)
        return replace(plain, element=plain.element + 2 * (workload.text("out_format") != "int8"))

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        out_format = workload.attr("out_format")
        return [self.sequence_launch(ada_layer_norm_quant_kernel, workload, config, chip, FORMAT=out_format)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        modulated = super().reference(workload, inputs, rows)["y"]
        y, scale = dynamically_scaled(modulated, inputs.get("smooth_scales"), self.out_format(workload))
        return {"y": y, "quant_scale": scale}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        if inputs["x"].device.type != "npu" or workload.text("out_format") != "int8":
            return None
        modulated, smooth = self.composed(workload, inputs), inputs.get("smooth_scales")
        return lambda: torch.ops.npu.npu_dynamic_quant(modulated(), smooth_scales=smooth)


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
    out = call(workload, inputs | {"smooth_scales": as_vector(smooth_scales)}, eps=checked_eps(eps))
    y = FORMATS[workload.text("out_format")].public(out["y"], x.shape[:-1], x.shape[-1:])
    return y, out["quant_scale"].view(x.shape[:-1])
