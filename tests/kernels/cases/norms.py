import torch
from torch.nn.functional import layer_norm, rms_norm, silu

from tests.support.operator_cases import Case, named
from tiletune import kernels


def call_gated(w, t):
    outputs = kernels.layer_norm_fwd_1pass(
        t["x"],
        t["weight"],
        t.get("bias"),
        t.get("z"),
        norm_before_gate=w.attr("gate") != "before_norm",
        is_rms_norm=w.attr("is_rms_norm"),
        ngroups=w.attr("ngroups"),
    )
    return named("y mean rstd", outputs)


def pytorch_gated(w, t):
    x = t["x"] * silu(t["z"]) if w.attr("gate") == "before_norm" else t["x"]
    norm = rms_norm if w.attr("is_rms_norm") else layer_norm
    y = torch.cat([norm(group, [w.width], eps=1e-5) for group in x.split(w.width, 1)], 1)
    y = y * t["weight"] + t.get("bias", 0)
    return {"y": y * silu(t["z"]) if w.attr("gate") == "after_norm" else y}


def call_layer_norm(w, t):
    return named("y mean rstd", kernels.layer_norm(t["x"], w.width, t.get("weight"), t.get("bias")))


def call_per_head(w, t):
    heads = w.attr("param_rows")
    # An axis of the wrong length stays flat, to be refused.
    own = {name: t[name].unflatten(0, (heads, -1)) for name in t.keys() - {"x"} if len(t[name]) % heads == 0}
    t = {**t, **own, "x": t["x"].unflatten(0, (w.rows // heads, heads))}
    return call_layer_norm(w, t)


def pytorch_per_head(w, t):
    y = layer_norm(t["x"], [w.width]).view(-1, len(t["weight"])) * t["weight"] + t.get("bias", 0)
    return {"y": y.view(-1, w.attr("param_rows"), w.width)}


def call_repeated(w, t):
    x = t["x"].unflatten(1, (w.attr("param_repeats"), w.width // w.attr("param_repeats")))
    return named("y mean rstd", kernels.layer_norm(x, x.shape[1:], t.get("weight"), t.get("bias")))


def pytorch_repeated(w, t):
    y = layer_norm(t["x"], [w.width]).unflatten(1, (w.attr("param_repeats"), -1))
    return {"y": y * t.get("weight", 1) + t["bias"]}


def rms_options(w, t):
    return {"bias": t.get("bias"), "unit_offset": w.attr("unit_offset")}


def call_rms_norm(w, t):
    return named("y rstd", kernels.rms_norm(t["x"], t["gamma"], **rms_options(w, t)))


def pytorch_rms_norm(w, t):
    return {"y": rms_norm(t["x"], [w.width], t["gamma"] + w.attr("unit_offset"), 1e-6) + t.get("bias", 0)}


def call_add_rms_norm(w, t):
    return named("y rstd x", kernels.add_rms_norm(t["x1"], t["x2"], t["gamma"], **rms_options(w, t)))


def pytorch_add_rms_norm(w, t):
    x = t["x1"] + t["x2"]
    return {"x": x} | pytorch_rms_norm(w, {**t, "x": x})


def pytorch_layer_norm(w, t):
    return named(
        "y mean rstd", torch.native_layer_norm(t["x"], [w.width], t.get("weight"), t.get("bias"), 1e-5)
    )


CASES = [
    *(
        Case("layer_norm_fwd_1pass", call_gated, attrs, pytorch_gated)
        for attrs in (
            {},
            {"gate": "after_norm", "ngroups": 3},
            {"gate": "before_norm", "param_dtype": "fp32"},
            {"gate": "before_norm", "is_rms_norm": True, "has_bias": False, "ngroups": 2},
            {"gate": "after_norm", "is_rms_norm": True},
        )
    ),
    *(
        Case("layer_norm", call_layer_norm, attrs, pytorch_layer_norm)
        for attrs in (
            {},
            {"has_weight": False, "has_bias": False},
            {"has_weight": False},
            {"has_bias": False, "param_dtype": "fp32"},
        )
    ),
    Case("layer_norm", call_repeated, {"param_repeats": 5}, pytorch_repeated, 5, (100, 5), ("bf16", "fp32")),
    Case("layer_norm", call_per_head, {"param_rows": 3}, pytorch_per_head, 15, (100, 64), ("bf16", "fp32")),
    *(
        Case("add_rms_norm", call_add_rms_norm, attrs, pytorch_add_rms_norm, rows=5)
        for attrs in ({}, {"param_dtype": "fp32", "has_bias": True}, {"unit_offset": True})
    ),
    *(
        Case("rms_norm", call_rms_norm, attrs, pytorch_rms_norm)
        for attrs in ({}, {"param_dtype": "fp32"}, {"has_bias": True, "unit_offset": True})
    ),
]
