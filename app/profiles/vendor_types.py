"""Which workload each of the vendor's operator types is. Inputs and outputs are in the vendor's order."""

import math
from functools import partial

from ..core.errors import InputError
from ..core.workload import Workload
from . import quantised
from .mapping import Mapped, Rule, last_axis, over, weighted
from .tensors import Tensors

LAST_AXIS = "A profile does not record a softmax's axis: took the last axis."


def vendor_type(name: str) -> Rule | None:
    """By the whole name: RmsNorm is part of AddRmsNorm, and SoftmaxV2 of LogSoftmaxV2."""
    return _BY_LOWER_NAME.get(name.lower())


def _rms_norm(op: str, inputs: Tensors, outputs: Tensors, gamma_at: int) -> Mapped:
    return Mapped(weighted(op, inputs[0], inputs[gamma_at]))


def _gemma_rms_norm(inputs: Tensors, outputs: Tensors) -> Mapped:
    return Mapped(weighted("rms_norm", inputs[0], inputs[1], unit_offset=True))


def _add_rms_norm_bias(inputs: Tensors, outputs: Tensors) -> Mapped:
    return Mapped(weighted("add_rms_norm", inputs[0], inputs[2], has_bias=inputs.get(3) is not None))


def _layer_norm_v3(inputs: Tensors, outputs: Tensors) -> Mapped:
    workload = weighted("layer_norm", inputs[0], inputs[1], has_bias=inputs.get(2) is not None)
    if (mean := outputs.get(1)) and mean.size != workload.rows:
        raise InputError("it normalises over other axes than its parameters cover")
    return Mapped(workload)


def _layer_norm_v4(inputs: Tensors, outputs: Tensors) -> Mapped:
    x, gamma, beta = inputs[0], inputs.get(2), inputs.get(3)
    attrs = {"has_weight": gamma is not None, "has_bias": beta is not None}
    if parameter := gamma or beta:
        return Mapped(weighted("layer_norm", x, parameter, **attrs))
    # The values of normalized_shape are not recorded, only how many there are.
    axes = inputs[1].size
    if mean := outputs.get(1):
        axes = next((n for n in range(1, len(x.shape) + 1) if math.prod(x.shape[:-n]) == mean.size), axes)
    return Mapped(over("layer_norm", x, x.shape[-axes:], **attrs))


def _layer_norm_grad(inputs: Tensors, outputs: Tensors, has_variance: bool = False) -> Mapped:
    mask = "".join("1" if outputs.get(index) else "0" for index in range(3)) if outputs.items else "111"
    attrs = {"output_mask": mask, "has_variance": has_variance, "stat_dtype": inputs[3].dtype}
    return Mapped(weighted("layer_norm_grad", inputs[0], inputs[4], **attrs))


def _gated_norm(inputs: Tensors, outputs: Tensors) -> Mapped:
    """A Triton kernel, so absent tensors leave no gap, and the rest are told apart by their shapes."""
    x = inputs[0]
    others = [tensor for tensor in (*inputs.items[1:], *outputs.items) if tensor]
    parameters = [tensor for tensor in inputs.items[1:] if tensor and tensor.shape == x.shape[-1:]]
    statistics = [tensor for tensor in outputs.items if tensor and tensor.shape != x.shape]
    if len(x.shape) < 2 or not parameters or len(statistics) not in (1, 2):
        raise InputError("its weight and statistics cannot be told from its other tensors")
    rows = x.size // x.shape[-1]
    ngroups, rest = divmod(statistics[0].size, rows)
    if rest or x.shape[-1] % ngroups:
        raise InputError("its statistics do not divide its rows into groups")
    gated = sum(tensor.shape == x.shape for tensor in others) > 1
    attrs = {
        "ngroups": ngroups,
        "is_rms_norm": len(statistics) == 1,
        "has_bias": len(parameters) > 1,
        "gate": "after_norm" if gated else "none",
        "param_dtype": parameters[0].dtype,
    }
    workload = Workload.create("layer_norm_fwd_1pass", x.dtype, (rows, x.shape[-1] // ngroups), attrs)
    order = "A profile does not record where a gated norm applies its gate: took gate=after_norm."
    return Mapped(workload, order if gated else None)


def _softmax(op: str, inputs: Tensors, outputs: Tensors, **attrs: object) -> Mapped:
    x = inputs[0]
    if (y := outputs.get(0)) and y.dtype != x.dtype:
        raise InputError("its output has another dtype than its input")
    return Mapped(last_axis(op, x, **attrs), LAST_AXIS)


def _cross_entropy(inputs: Tensors, outputs: Tensors) -> Mapped:
    if inputs[0].shape != inputs[1].shape:
        raise InputError("it broadcasts its logits or its labels")
    return Mapped(last_axis("softmax_cross_entropy", inputs[0]))


def _sparse_cross_entropy(inputs: Tensors, outputs: Tensors) -> Mapped:
    return Mapped(last_axis("sparse_softmax_cross_entropy", inputs[0], label_dtype=inputs[1].dtype))


def _nll_loss(inputs: Tensors, outputs: Tensors) -> Mapped:
    x, weight, loss = inputs[0], inputs.get(2), outputs.get(0)
    rows, classes, *inner = x.shape if len(x.shape) > 1 else (1, x.size)
    reduced = loss is None or loss.size == 1
    attrs = {
        "reduction": "mean" if reduced else "none",
        "inner": math.prod(inner),
        "target_dtype": inputs[1].dtype,
        "has_weight": weight is not None,
        "param_dtype": (weight or x).dtype,
    }
    assumptions = [
        reduced and "A profile does not tell an NLLLoss's mean from its sum: took reduction=mean.",
        weight
        and "NLLLoss shows a weight even where the model gave none; if so, tune it without has_weight.",
    ]
    workload = Workload.create("nll_loss", x.dtype, (rows, classes), attrs)
    return Mapped(workload, " ".join(text for text in assumptions if text) or None)


def _mhc_pre_sinkhorn(inputs: Tensors, outputs: Tensors) -> Mapped:
    x, sums = inputs[0], outputs.get(6)
    if len(x.shape) < 3:
        raise InputError("its input has fewer than three dimensions")
    *tokens, streams, width = x.shape
    # The vendor's operator takes no other iteration count than the default.
    attrs = {"hc_mult": streams, "need_backward": not outputs.items or (sums is not None and sums.size > 1)}
    return Mapped(Workload.create("mhc_pre_sinkhorn", x.dtype, (math.prod(tokens), width), attrs))


RULES: dict[str, Rule] = {
    "_layer_norm_fwd_1pass_kernel": _gated_norm,
    "_layer_norm_fwd_1pass_kernel_npu": _gated_norm,
    "LayerNorm": _layer_norm_v3,
    "LayerNormV3": _layer_norm_v3,
    "LayerNormV4": _layer_norm_v4,
    "LayerNormGrad": partial(_layer_norm_grad, has_variance=True),
    "LayerNormGradV3": _layer_norm_grad,
    "RmsNorm": partial(_rms_norm, "rms_norm", gamma_at=1),
    "AddRmsNorm": partial(_rms_norm, "add_rms_norm", gamma_at=2),
    "AddRmsNormBias": _add_rms_norm_bias,
    "GemmaRmsNorm": _gemma_rms_norm,
    "RmsNormGrad": partial(_rms_norm, "rms_norm_grad", gamma_at=3),
    "AdaLayerNorm": quantised.ada_layer_norm,
    "AdaLayerNormV2": quantised.ada_layer_norm,
    "AdaLayerNormQuant": quantised.ada_layer_norm_quant,
    "AddLayerNormQuant": quantised.add_layer_norm_quant,
    "RmsNormQuant": quantised.rms_norm_quant_v1,
    "RmsNormQuantV2": quantised.rms_norm_quant,
    "RmsNormQuantV3": quantised.rms_norm_quant,
    "RmsNormDynamicMxQuant": quantised.rms_norm_dynamic_mx_quant,
    "RmsNormGradQuant": quantised.rms_norm_grad_quant,
    "SoftmaxV2": partial(_softmax, "softmax"),
    "LogSoftmaxV2": partial(_softmax, "log_softmax"),
    "SoftmaxGrad": partial(_softmax, "softmax_grad"),
    "LogSoftmaxGrad": partial(_softmax, "softmax_grad", log=True),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    "NLLLoss": _nll_loss,
    "MhcPreSinkhorn": _mhc_pre_sinkhorn,
}
_BY_LOWER_NAME = {name.lower(): rule for name, rule in RULES.items()}
