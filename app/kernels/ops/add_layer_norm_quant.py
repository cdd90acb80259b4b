"""LayerNorm of a sum, quantised to int8."""

from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.workload import Workload
from ..arguments import as_rows, as_vector, checked_eps, dtype_of, expect, parameters_dtype, split_shape
from ..calling import call, workload_of
from ..device.normalise import normalised
from ..device.scaled_norm import scaled_norm_rows
from ..families.formats import INT8, Format
from ..families.quantised import QuantisedOperator, dynamically_scaled, static_quantisers, statically_scaled
from ..families.scaled_norm import scaled_norm_footprint
from ..launch import Launch, row_launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, parameter, per_row, present
from ..tiles import first_row, row_step
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M"])
def add_layer_norm_quant_kernel(
    x1_ptr: tl.tensor, x1_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, bias_ptr: tl.tensor,
    bias_stride: tl.tensor, gamma_ptr: tl.tensor, beta_ptr: tl.tensor, scales1_ptr: tl.tensor,
    scales2_ptr: tl.tensor, zero_points1_ptr: tl.tensor, zero_points2_ptr: tl.tensor, y1_ptr: tl.tensor,
    y2_ptr: tl.tensor, x_ptr: tl.tensor, out_scales1_ptr: tl.tensor, out_scales2_ptr: tl.tensor, M: tl.tensor,
    eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, SCALING: tl.constexpr,
    DIVIDE: tl.constexpr, FULL_BIAS: tl.constexpr,
) -> None:  # fmt: skip
    scaled_norm_rows(
        x1_ptr, x1_stride, gamma_ptr, beta_ptr, y1_ptr, first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N,
        CENTRED=True, SCALING=SCALING, FORMAT="int8", x2_ptr=x2_ptr, x2_stride=x2_stride,
        x3_ptr=bias_ptr if FULL_BIAS else None, x3_stride=bias_stride,
        addend_ptr=None if FULL_BIAS else bias_ptr, sum_ptr=x_ptr,
        scales1_ptr=scales1_ptr, zeros1_ptr=zero_points1_ptr, out_scales1_ptr=out_scales1_ptr,
        scales2_ptr=scales2_ptr, zeros2_ptr=zero_points2_ptr, out_scales2_ptr=out_scales2_ptr,
        y2_ptr=y2_ptr, DIVIDE=DIVIDE,
    )  # fmt: skip


def _is_dynamic(workload: Workload) -> bool:
    return workload.text("quant_mode") == "dynamic"


class AddLayerNormQuant(QuantisedOperator):
    scalars: ClassVar = {"eps": 1e-5}
    growth_on_950 = 1.5

    def out_format(self, workload: Workload) -> Format:
        return INT8

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        width, dtype = workload.width, workload.text("param_dtype")
        bias = activation(workload) if workload.flag("full_bias") else parameter(width, workload.dtype)
        scales, zero_points = static_quantisers(workload, INT8, width)
        if _is_dynamic(workload):
            scales = parameter(width, scales.dtype, mean=1)
        return present(
            x1=activation(workload, mean=0.5),
            x2=activation(workload),
            gamma=parameter(width, dtype, mean=1),
            beta=parameter(width, dtype),
            bias=bias if workload.flag("has_bias") else None,
            scales1=scales if workload.flag("has_scales1") else None,
            scales2=scales if workload.flag("has_scales2") else None,
            zero_points1=zero_points if workload.flag("has_zero_points1") else None,
            zero_points2=zero_points if workload.flag("has_zero_points2") else None,
        )

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        y, second = INT8.spec(*workload.shape), workload.flag("has_scales2")
        scales = per_row(workload) if _is_dynamic(workload) else None
        return present(
            y1=y,
            y2=y if second else None,
            x=activation(workload) if workload.flag("additional_output") else None,
            out_scales1=scales,
            out_scales2=scales if second else None,
        )

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        second = workload.flag("has_scales2")
        return scaled_norm_footprint(
            workload,
            variant,
            folded=2 + 2 * second + (workload.flag("has_bias") and not workload.flag("full_bias")),
            loaded=len(self.inputs(workload)) - 2,
            masked=True,
            extra=(4 if workload.dtype == "fp32" else 2) + 6 * second,
        )

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        constants = {
            "SCALING": "row" if _is_dynamic(workload) else "static",
            "DIVIDE": workload.flag("div_mode") and not _is_dynamic(workload),
            "FULL_BIAS": workload.attr("full_bias"),
        }
        return [row_launch(add_layer_norm_quant_kernel, workload, config, chip, **constants)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        x = inputs["x1"] + inputs["x2"] + inputs.get("bias", 0)
        y = normalised(x, self.scalars["eps"], inputs["gamma"], inputs["beta"], centred=True)["y"]
        out = {"x": x}
        if not _is_dynamic(workload):
            return out | statically_scaled(workload, y, inputs)
        for branch in range(1, 2 + workload.flag("has_scales2")):
            smooth = inputs.get(f"scales{branch}")
            out[f"y{branch}"], out[f"out_scales{branch}"] = dynamically_scaled(y, smooth, INT8)
        return out

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """torch_npu has no fused form: its AddLayerNorm, and then its dynamic quantiser for each branch."""
        x1, x2, bias = inputs["x1"], inputs["x2"], inputs.get("bias")
        if x1.device.type != "npu" or not _is_dynamic(workload):
            return None
        gamma, beta = inputs["gamma"].to(x1.dtype), inputs["beta"].to(x1.dtype)
        smoothing = [inputs[name].to(x1.dtype) for name in ("scales1", "scales2") if name in inputs]
        options = {"epsilon": self.scalars["eps"], "additional_output": workload.flag("additional_output")}

        def composed() -> list[object]:
            npu = torch.ops.npu
            y = npu.npu_add_layer_norm(x1, x2 if bias is None else x2 + bias, gamma, beta, **options)[0]
            return [npu.npu_dynamic_quant(y, smooth_scales=smooth) for smooth in smoothing or (None,)]

        return composed


def add_layer_norm_quant(
    x1: torch.Tensor,
    x2: torch.Tensor,
    gamma: torch.Tensor,
    beta: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    scales1: torch.Tensor | None = None,
    scales2: torch.Tensor | None = None,
    zero_points1: torch.Tensor | None = None,
    zero_points2: torch.Tensor | None = None,
    quant_mode: str = "dynamic",
    div_mode: bool = True,
    additional_output: bool = False,
    eps: float = 1e-5,
) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]:
    """Normalise x = x1 + x2 + bias over the dimensions of `gamma`, and quantise it to int8.

    Returns y1, y2, x, out_scales1 and out_scales2. The second branch needs `scales2`, x needs
    `additional_output`, and the scales of the rows come in dynamic mode, where given scales smooth.
    """
    dtype = dtype_of("x1", x1)
    expect("x2", x2, x1.shape, (dtype,))
    dtype_of("gamma", gamma)
    dtype_of("beta", beta)
    rows, width = split_shape("gamma", gamma.shape, x1)
    full_bias = isinstance(bias, torch.Tensor) and bias.ndim != gamma.ndim
    if bias is not None:
        expect("bias", bias, x1.shape if full_bias else gamma.shape, (dtype,))
    scales = {"scales1": scales1, "scales2": scales2}
    zero_points = {"zero_points1": zero_points1, "zero_points2": zero_points2}
    for name, tensor in (scales | zero_points).items():
        if tensor is not None:
            dtype_of(name, tensor, (dtype, "fp32"))
    workload = workload_of(
        "add_layer_norm_quant",
        dtype,
        rows,
        width,
        quant_mode=quant_mode,
        div_mode=div_mode,
        additional_output=additional_output,
        has_bias=bias is not None,
        full_bias=full_bias,
        has_scales1=scales1 is not None,
        has_scales2=scales2 is not None,
        has_zero_points1=zero_points1 is not None,
        has_zero_points2=zero_points2 is not None,
        param_dtype=parameters_dtype(dtype, gamma.shape, gamma=gamma, beta=beta),
        scale_dtype=parameters_dtype(dtype, gamma.shape, **scales),
        zero_point_dtype=parameters_dtype(dtype, gamma.shape, **zero_points),
    )
    if _is_dynamic(workload) and gamma.ndim != 1:
        raise InputError(f"gamma must have one dimension in dynamic mode, not shape {list(gamma.shape)}")
    vectors = {"gamma": gamma, "beta": beta, **scales, **zero_points}
    inputs = {
        "x1": as_rows(x1, rows, width),
        "x2": as_rows(x2, rows, width),
        "bias": as_rows(bias, rows, width) if bias is not None and full_bias else as_vector(bias),
        **{name: as_vector(tensor) for name, tensor in vectors.items()},
    }
    out = {
        name: tensor.view(x1.shape if tensor.ndim == 2 else x1.shape[:-1])
        for name, tensor in call(workload, inputs, eps=checked_eps(eps)).items()
    }
    return out["y1"], out.get("y2"), out.get("x"), out.get("out_scales1"), out.get("out_scales2")
