"""LayerNorm of a sum, quantised to int8 in one or two branches.

x = x1 + x2 + bias;  n = (x - mean) * rstd * gamma + beta
static:   y = round(n / scales + zero_points),  or times the scales without `div_mode`
dynamic:  y = round(n * scales / out_scales),  where out_scales = max|n * scales| / 127 over the row
"""

from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, expect, has_flags, parameters_dtype, split_shape
from ..calling import call_flattened, workload_of
from ..families.formats import INT8, Format
from ..families.norms import norm_parameter, normalised, scaled_norm_footprint
from ..families.quantised import QuantisedOperator, dynamically_scaled, static_quantisers, statically_scaled
from ..operator import VendorCall
from ..steps.affine import block_of, fold_scales, scaled
from ..steps.moments import finish_moments, merge_block, start_moments
from ..steps.quantise import row_divisor, row_peak, store_divided, store_quantised
from ..tensors import Tensors, TensorSpec, activation, optional, parameter, per_row, present
from ..tiles import first_row, larger, load_columns, load_tile, row_step, store_tile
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
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    WIDE: tl.constexpr = BLOCK_N < N
    first, step, row = first_row(BT), row_step(BT), tl.arange(0, BLOCK_N)
    gain1, offset1, gain2, offset2, bias = 1.0, 0.0, 1.0, 0.0, 0.0
    if not WIDE:
        gain1, offset1 = fold_scales(gamma_ptr, beta_ptr, row, N, scales1_ptr, zero_points1_ptr, DIVIDE)
        gain2, offset2 = fold_scales(gamma_ptr, beta_ptr, row, N, scales2_ptr, zero_points2_ptr, DIVIDE)
        if bias_ptr is not None:
            bias = load_columns(bias_ptr, row, N, RAGGED)
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        x, mean, total = _first_sweep(
            x1_ptr, x1_stride, x2_ptr, x2_stride, bias, bias_ptr, bias_stride, x_ptr, rows, M, N, BLOCK_N,
            FULL_BIAS,
        )  # fmt: skip
        xh, mean, rstd = finish_moments(x, mean, total, rows, M, eps, N, CENTRED=True)
        peak1, peak2 = tl.zeros((BT,), tl.float32), tl.zeros((BT,), tl.float32)
        # Sweep 0 finds each wide row's largest magnitude, and sweep 1 stores.
        for sweep in tl.static_range(0 if SCALING == "row" and WIDE else 1, 2):
            if sweep == 1 and (SCALING == "row" and WIDE):
                divisor1 = row_divisor(out_scales1_ptr, rows, M, peak1, "int8")
                if y2_ptr is not None:
                    divisor2 = row_divisor(out_scales2_ptr, rows, M, peak2, "int8")
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                if WIDE:
                    x = load_tile(x1_ptr, x1_stride, rows, M, cols, N, RAGGED)
                    x += load_tile(x2_ptr, x2_stride, rows, M, cols, N, RAGGED)
                    x = _biased(x, bias, bias_ptr, bias_stride, rows, M, cols, N, FULL_BIAS)
                    xh = (x - mean[:, None]) * rstd[:, None]
                for branch in tl.static_range(1 if y2_ptr is None else 2):
                    gain, offset = (gain1, offset1) if branch == 0 else (gain2, offset2)
                    scales = scales1_ptr if branch == 0 else scales2_ptr
                    zeros = zero_points1_ptr if branch == 0 else zero_points2_ptr
                    y = scaled(xh, gain, offset, gamma_ptr, beta_ptr, cols, N, scales, zeros, DIVIDE)
                    if sweep == 1:
                        if SCALING == "row" and WIDE:
                            y /= divisor1 if branch == 0 else divisor2
                        elif SCALING == "row":
                            out_scales = out_scales1_ptr if branch == 0 else out_scales2_ptr
                            y /= row_divisor(out_scales, rows, M, row_peak(y), "int8")
                        y_ptr = y1_ptr if branch == 0 else y2_ptr
                        if SCALING == "row":
                            store_divided(y_ptr, rows, M, column, N, BT, BLOCK_N, y, "int8")
                        else:
                            store_quantised(y_ptr, rows, M, column, N, BT, BLOCK_N, y, "int8")
                    elif branch == 0:
                        peak1 = larger(peak1, row_peak(y))
                    else:
                        peak2 = larger(peak2, row_peak(y))


@triton.jit
def _first_sweep(
    x1_ptr: tl.tensor, x1_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, bias: tl.tensor,
    bias_ptr: tl.tensor, bias_stride: tl.tensor, x_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BLOCK_N: tl.constexpr, FULL_BIAS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    x, mean, total = start_moments(rows, BLOCK_N)
    for column in range(0, N, BLOCK_N):
        cols = column + tl.arange(0, BLOCK_N)
        x = load_tile(x1_ptr, x1_stride, rows, M, cols, N, RAGGED)
        x += load_tile(x2_ptr, x2_stride, rows, M, cols, N, RAGGED)
        x = _biased(x, bias, bias_ptr, bias_stride, rows, M, cols, N, FULL_BIAS)
        if x_ptr is not None:
            store_tile(x_ptr, N, rows, M, cols, N, RAGGED, x)
        mean, total = merge_block(mean, total, x, column, cols, N, CENTRED=True)
    return x, mean, total


@triton.jit
def _biased(
    x: tl.tensor, held: tl.tensor, bias_ptr: tl.tensor, bias_stride: tl.tensor, rows: tl.tensor, M: tl.tensor,
    cols: tl.tensor, N: tl.constexpr, FULL_BIAS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if FULL_BIAS:
        x += load_tile(bias_ptr, bias_stride, rows, M, cols, N, N % cols.shape[0].value != 0)
    elif bias_ptr is not None:
        x += block_of(held, bias_ptr, cols, N)
    return x


def _is_dynamic(workload: Workload) -> bool:
    return workload.text("quant_mode") == "dynamic"


class AddLayerNormQuant(QuantisedOperator):
    kernel = add_layer_norm_quant_kernel
    scalars: ClassVar = {"eps": 1e-5}
    growth_on_950 = 1.5

    def out_format(self, workload: Workload) -> Format:
        return INT8

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        width = workload.width
        bias = activation(workload) if workload.flag("full_bias") else parameter(width, workload.dtype)
        scales, zeros = static_quantisers(workload, INT8, width)
        if _is_dynamic(workload):
            scales = parameter(width, scales.dtype, mean=1)
        return {
            "x1": activation(workload, mean=0.5),
            "x2": activation(workload),
            "gamma": norm_parameter(workload, mean=1),
            "beta": norm_parameter(workload),
        } | optional(
            workload, bias=bias, scales1=scales, scales2=scales, zero_points1=zeros, zero_points2=zeros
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

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {
            "SCALING": "row" if _is_dynamic(workload) else "static",
            "DIVIDE": workload.flag("div_mode") and not _is_dynamic(workload),
            "FULL_BIAS": workload.attr("full_bias"),
        }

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

    Static mode needs `scales1`, and two branches take both zero points or neither. Dynamic mode takes a one-
    dimensional gamma and no zero points, and quantises t = y * scales by max|t| / 127 of each row. The
    vendor's 950 kernel also quantises t, although its README says y.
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
        full_bias=full_bias,
        **has_flags(bias=bias, **scales, **zero_points),
        param_dtype=parameters_dtype(dtype, gamma.shape, gamma=gamma, beta=beta),
        scale_dtype=parameters_dtype(dtype, gamma.shape, **scales),
        zero_point_dtype=parameters_dtype(dtype, gamma.shape, **zero_points),
    )
    if _is_dynamic(workload) and gamma.ndim != 1:
        raise InputError(f"gamma must have one dimension in dynamic mode, not shape {list(gamma.shape)}")
    inputs = {"x1": x1, "x2": x2, "bias": bias, "gamma": gamma, "beta": beta, **scales, **zero_points}
    out = {
        name: tensor.view(x1.shape if tensor.ndim == 2 else x1.shape[:-1])
        for name, tensor in call_flattened(workload, inputs, eps=checked_eps(eps)).items()
    }
    return out["y1"], out.get("y2"), out.get("x"), out.get("out_scales1"), out.get("out_scales2")
