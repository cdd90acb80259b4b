from torch.nn.functional import layer_norm

from tests.support.operator_cases import Case, named
from tiletune import kernels

HALVES = ("fp16", "bf16")
EVEN_WIDTHS = (132, 64, 2)


def options(w, names):
    return {name: w.attr(name) for name in names.split()}


def call_rms_norm_quant(w, t):
    return named("y1 y2", kernels.rms_norm_quant(**t, **options(w, "div_mode out_format")))


def call_add_layer_norm_quant(w, t):
    outputs = kernels.add_layer_norm_quant(**t, **options(w, "quant_mode div_mode additional_output"))
    return named("y1 y2 x out_scales1 out_scales2", outputs)


def sequences(w, t):
    return {**t, "x": t["x"].unflatten(0, (w.attr("batch"), w.rows // w.attr("batch")))}


def call_ada_layer_norm(w, t):
    return named("y mean rstd", kernels.ada_layer_norm(**sequences(w, t)))


def pytorch_ada_layer_norm(w, t):
    y = layer_norm(sequences(w, t)["x"], [w.width], t.get("weight"), t.get("bias"))
    return {"y": y * (1 + t["scale"][:, None]) + t["shift"][:, None]}


def call_ada_layer_norm_quant(w, t):
    return named("y quant_scale", kernels.ada_layer_norm_quant(**sequences(w, t), **options(w, "out_format")))


def call_mx_quant(w, t):
    outputs = kernels.rms_norm_dynamic_mx_quant(**t, **options(w, "out_format scale_alg round_mode"))
    return named("y mxscale rstd", outputs)


def has(*names):
    return {f"has_{name}": True for name in names}


def rms_quant(attrs, widths=(100, 1)):
    return Case("rms_norm_quant", call_rms_norm_quant, attrs, rows=5, widths=widths)


def add_quant(attrs, widths=(100,)):
    dtypes = () if "quant_mode" in attrs else HALVES
    return Case(
        "add_layer_norm_quant", call_add_layer_norm_quant, attrs, rows=5, widths=widths, dtypes=dtypes
    )


def ada(attrs, widths=(100,)):
    return Case("ada_layer_norm", call_ada_layer_norm, attrs, pytorch_ada_layer_norm, rows=9, widths=widths)


def ada_quant(attrs, widths=(100,)):
    return Case("ada_layer_norm_quant", call_ada_layer_norm_quant, attrs, rows=9, widths=widths)


def mx_quant(attrs, widths=(132,)):
    return Case("rms_norm_dynamic_mx_quant", call_mx_quant, attrs, rows=5, widths=widths)


CASES = [
    rms_quant({}, (100, 64, 1)),
    rms_quant(
        {"out_format": "e5m2", "per_tensor": True, "zero_point_dtype": "int8", **has("zero_points1")}, (100,)
    ),
    rms_quant({"out_format": "int4", "div_mode": False, **has("beta", "zero_points1")}, EVEN_WIDTHS),
    rms_quant(
        {
            "out_format": "e4m3fn",
            "param_dtype": "fp32",
            "scale_dtype": "fp32",
            "zero_point_dtype": "int32",
            **has("scales2", "zero_points2"),
        },
        (100,),
    ),
    add_quant({}, (100, 64, 1)),
    add_quant({"quant_mode": "static", "div_mode": False, "full_bias": True, **has("bias", "scales1")}),
    add_quant(
        {
            "quant_mode": "static",
            "scale_dtype": "fp32",
            "zero_point_dtype": "fp32",
            **has("scales1", "scales2", "zero_points1", "zero_points2"),
        }
    ),
    add_quant({"additional_output": True, "param_dtype": "fp32", **has("bias", "scales1", "scales2")}),
    ada({}, (100, 64, 1)),
    ada({"batch": 3, **has("bias")}),
    ada({"batch": 3, "param_dtype": "fp32", **has("weight", "bias")}),
    ada_quant({}, (100, 64, 1)),
    ada_quant({"out_format": "e5m2", "param_dtype": "fp32", **has("weight")}),
    ada_quant({"batch": 3, "out_format": "e4m3fn", **has("weight", "bias", "smooth_scales")}),
    mx_quant({}, EVEN_WIDTHS),
    mx_quant({"out_format": "e4m3fn", "scale_alg": 1}, (101, 1)),
    mx_quant({"out_format": "e5m2"}),
    mx_quant({"out_format": "e1m2", "round_mode": "floor", "param_dtype": "fp32", **has("beta")}),
]
