"""The rules for the norms that modulate or quantise their result."""

import math

from ..core.errors import InputError
from .mapping import Mapped, last_axis, weighted
from .tensors import Tensor, Tensors

_DIVIDES = "A profile does not record whether static scales divide or multiply: took div_mode=true."
_FORMATS = {
    "int32": "int4",  # Eight to an element.
    "float8_e4m3fn": "e4m3fn",
    "float8_e5m2": "e5m2",
    "float4_e2m1": "e2m1",
    "float4_e1m2": "e1m2",
}


def ada_layer_norm(inputs: Tensors, outputs: Tensors, op: str = "ada_layer_norm", **attrs: object) -> Mapped:
    x, weight, bias = inputs[0], inputs.get(3), inputs.get(4)
    attrs |= _given(weight=weight, bias=bias)
    batch, param_dtype = math.prod(x.shape[:-2]), (weight or bias or x).dtype
    return Mapped(last_axis(op, x, batch=batch, param_dtype=param_dtype, **attrs))


def ada_layer_norm_quant(inputs: Tensors, outputs: Tensors) -> Mapped:
    smooth = _given(smooth_scales=inputs.get(5))
    return ada_layer_norm(inputs, outputs, "ada_layer_norm_quant", out_format=_out_format(outputs), **smooth)


def add_layer_norm_quant(inputs: Tensors, outputs: Tensors) -> Mapped:
    x, gamma = inputs[0], inputs[2]
    bias, scales1, scales2, zero_points1, zero_points2 = map(inputs.get, range(4, 9))
    total, row_scales = outputs.get(2), outputs.get(3)
    has_row_scales = row_scales is not None and row_scales.size * gamma.size == x.size
    static = scales1 is not None and (zero_points1 is not None or x.dtype == "fp32" or not has_row_scales)
    workload = weighted(
        "add_layer_norm_quant",
        x,
        gamma,
        quant_mode="static" if static else "dynamic",
        additional_output=total is not None and total.shape == x.shape,
        full_bias=bias is not None and bias.shape == x.shape != gamma.shape,
        scale_dtype=(scales1 or x).dtype,
        zero_point_dtype=(zero_points1 or x).dtype,
        **_given(
            bias=bias, scales1=scales1, scales2=scales2, zero_points1=zero_points1, zero_points2=zero_points2
        ),
    )
    assumption = (
        "A profile does not record AddLayerNormQuant's attributes: took quant_mode and additional_output "
        "from its outputs' shapes, and div_mode=true."
    )
    return Mapped(workload, assumption)


def rms_norm_quant(inputs: Tensors, outputs: Tensors) -> Mapped:
    x, gamma, scales1 = inputs[0], inputs[1], inputs[2]
    scales2, zero_points1, zero_points2, beta = map(inputs.get, range(3, 7))
    quantisers = (scales1, scales2, zero_points1, zero_points2)
    workload = weighted(
        "rms_norm_quant",
        x,
        gamma,
        out_format=_out_format(outputs),
        per_tensor=max(tensor.size for tensor in quantisers if tensor) < gamma.size,
        scale_dtype=scales1.dtype,
        zero_point_dtype=(zero_points1 or zero_points2 or x).dtype,
        **_given(beta=beta, scales2=scales2, zero_points1=zero_points1, zero_points2=zero_points2),
    )
    return Mapped(workload, _DIVIDES)


def rms_norm_quant_v1(inputs: Tensors, outputs: Tensors) -> Mapped:
    """Takes x, gamma, beta, scale and offset."""
    reordered = (inputs[0], inputs[1], inputs[3], None, inputs.get(4), None, inputs.get(2))
    return rms_norm_quant(Tensors(inputs.kind, reordered), outputs)


def rms_norm_dynamic_mx_quant(inputs: Tensors, outputs: Tensors) -> Mapped:
    attrs = {**_given(beta=inputs.get(2)), "out_format": _out_format(outputs)}
    assumption = "A profile does not record how MX blocks are scaled: took scale_alg=0 and round_mode=rint."
    return Mapped(weighted("rms_norm_dynamic_mx_quant", inputs[0], inputs[1], **attrs), assumption)


def rms_norm_grad_quant(inputs: Tensors, outputs: Tensors) -> Mapped:
    if _out_format(outputs) != "int8":
        raise InputError("its dx is not int8")
    attrs = {**_given(offset=inputs.get(5)), "scale_dtype": inputs[4].dtype}
    return Mapped(weighted("rms_norm_grad_quant", inputs[0], inputs[3], **attrs), _DIVIDES)


def _given(**tensors: Tensor | None) -> dict[str, bool]:
    return {f"has_{name}": tensor is not None for name, tensor in tensors.items()}


def _out_format(outputs: Tensors) -> str:
    return _FORMATS.get(outputs[0].dtype, outputs[0].dtype)
