import torch
from torch.nn.functional import layer_norm, rms_norm

from tests.support.operator_cases import Case, named
from tiletune import kernels


def mask_of(w):
    return [digit == "1" for digit in w.attr("output_mask")]


def call_layer_norm_grad(w, t):
    saved = t["dy"], t["x"], t["mean"], t.get("rstd"), t.get("weight")
    outputs = kernels.layer_norm_grad(*saved, variance=t.get("variance"), output_mask=mask_of(w))
    return named("dx dweight dbias", outputs)


def pytorch_layer_norm_grad(w, t):
    ones = t["x"].new_ones(w.width)
    x, weight, bias = (leaf.clone().requires_grad_() for leaf in (t["x"], t.get("weight", ones), ones))
    grads = torch.autograd.grad(layer_norm(x, [w.width], weight, bias), (x, weight, bias), t["dy"])
    return named(
        "dx dweight dbias", [g if asked else None for g, asked in zip(grads, mask_of(w), strict=True)]
    )


def call_rms_norm_grad(w, t):
    return named("dx dgamma", kernels.rms_norm_grad(t["dy"], t["x"], t["rstd"], t["gamma"]))


def pytorch_rms_norm_grad(w, t):
    x, gamma = (t[name].clone().requires_grad_() for name in ("x", "gamma"))
    return named("dx dgamma", torch.autograd.grad(rms_norm(x, [w.width], gamma, 1e-6), (x, gamma), t["dy"]))


def call_rms_norm_grad_quant(w, t):
    saved = t["dy"], t["x"], t["rstd"], t["gamma"]
    outputs = kernels.rms_norm_grad_quant(
        *saved, t["scale"], offset=t.get("offset"), div_mode=w.attr("div_mode")
    )
    return named("dx dgamma", outputs)


def layer_norm_grad_case(attrs, **options):
    return Case("layer_norm_grad", call_layer_norm_grad, attrs, pytorch_layer_norm_grad, rows=5, **options)


CASES = [
    layer_norm_grad_case({}, widths=(40, 64, 1)),
    layer_norm_grad_case({"output_mask": "100", "has_weight": False}, widths=(40,), dtypes=("fp32",)),
    layer_norm_grad_case({"output_mask": "011", "stat_dtype": "fp16"}, widths=(40,), dtypes=("fp16",)),
    layer_norm_grad_case({"has_variance": True, "param_dtype": "fp32"}, widths=(40,), dtypes=("bf16",)),
    Case("rms_norm_grad", call_rms_norm_grad, {}, pytorch_rms_norm_grad, rows=5, widths=(40, 64, 1)),
    Case(
        "rms_norm_grad", call_rms_norm_grad, {"param_dtype": "fp32"}, rows=5, widths=(40,), dtypes=("bf16",)
    ),
    Case("rms_norm_grad_quant", call_rms_norm_grad_quant, rows=5, widths=(70, 1)),
    Case(
        "rms_norm_grad_quant",
        call_rms_norm_grad_quant,
        {"div_mode": False, "has_offset": True, "param_dtype": "fp32", "scale_dtype": "bf16"},
        rows=5,
        widths=(70,),
        dtypes=("bf16",),
    ),
]
