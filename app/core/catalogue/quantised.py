"""Registrations of the norms that modulate or quantise their result."""

from collections.abc import Mapping

from ..values import FLOAT_DTYPES, Value
from .norms import ROW_VARIANTS
from .spec import PARAM_DTYPE, SAME_AS_DTYPE, Attribute, builtin, has

HALF_DTYPES = ("fp16", "bf16")
ZERO_POINT_INTEGERS = ("int8", "int32")
_FP8 = ("e4m3fn", "e5m2")

_DIV_MODE = Attribute("div_mode", True, "whether static scales divide; otherwise they multiply")
_SCALE_DTYPE = Attribute("scale_dtype", SAME_AS_DTYPE, "dtype of the scales", FLOAT_DTYPES)
_MODULATED = (
    Attribute("batch", 1, "sequences among the rows, each with its own scale and shift"),
    has("weight"),
    has("bias"),
    PARAM_DTYPE,
)


def _out_format(*formats: str) -> Attribute:
    refused = {"hifloat8": "no specification of its bits is available to this project"}
    return Attribute("out_format", formats[0], "format of the quantised output", formats, refused=refused)


def _zero_point_dtype(*integers: str) -> Attribute:
    return Attribute(
        "zero_point_dtype", SAME_AS_DTYPE, "dtype of the zero points", (*FLOAT_DTYPES, *integers)
    )


def _missing(attrs: Mapping[str, Value], **needs: str) -> str | None:
    """The first optional tensor that is given without the one that it needs."""
    for tensor, needed in needs.items():
        if attrs[f"has_{tensor}"] and not attrs[f"has_{needed}"]:
            return f"{tensor} needs {needed} (has_{needed}=true)"
    return None


def _odd_width(width: int, out_format: Value) -> str | None:
    if width % 2 and out_format in ("int4", "e2m1", "e1m2"):
        return f"out_format={out_format} packs pairs of values, so the width of x must be even, not {width}"
    return None


def _rms_norm_quant(dtype: str, rows: int, width: int, attrs: Mapping[str, Value]) -> str | None:
    return _missing(attrs, zero_points2="scales2") or _odd_width(width, attrs["out_format"])


def _add_layer_norm_quant(dtype: str, rows: int, width: int, attrs: Mapping[str, Value]) -> str | None:
    if attrs["full_bias"] and not attrs["has_bias"]:
        return "full_bias needs has_bias=true"
    if attrs["quant_mode"] == "dynamic":
        if dtype not in HALF_DTYPES:
            return f"quant_mode=dynamic needs x1 and x2 in fp16 or bf16, not {dtype}"
        if attrs["has_zero_points1"] or attrs["has_zero_points2"]:
            return "quant_mode=dynamic takes neither zero_points1 nor zero_points2"
    elif not attrs["has_scales1"]:
        return "quant_mode=static needs scales1 (has_scales1=true)"
    elif attrs["has_scales2"] and attrs["has_zero_points1"] != attrs["has_zero_points2"]:
        return "two branches take both zero_points1 and zero_points2, or neither"
    return _missing(attrs, scales2="scales1", zero_points2="scales2")


def _mx_quant(dtype: str, rows: int, width: int, attrs: Mapping[str, Value]) -> str | None:
    out_format = attrs["out_format"]
    if out_format in _FP8 and attrs["round_mode"] != "rint":
        return f"round_mode must be rint for out_format={out_format}, not {attrs['round_mode']}"
    if out_format not in _FP8 and attrs["scale_alg"]:
        return f"scale_alg=1 needs out_format {' or '.join(_FP8)}, not {out_format}"
    return _odd_width(width, out_format)


SPECS = (
    builtin(
        "rms_norm_quant:RmsNormQuant",
        "RMSNorm quantised by given scales, in one or two branches",
        ROW_VARIANTS,
        (
            _out_format("int8", "int4", *_FP8),
            _DIV_MODE,
            has("beta"),
            has("scales2"),
            has("zero_points1"),
            has("zero_points2"),
            Attribute("per_tensor", False, "whether scales and zero points hold one element, not N"),
            PARAM_DTYPE,
            _SCALE_DTYPE,
            _zero_point_dtype(*ZERO_POINT_INTEGERS),
        ),
        constraint=_rms_norm_quant,
    ),
    builtin(
        "add_layer_norm_quant:AddLayerNormQuant",
        "LayerNorm of a sum, quantised to int8 in one or two branches",
        ROW_VARIANTS,
        (
            Attribute(
                "quant_mode", "dynamic", "whether each row gets a scale of its own", ("dynamic", "static")
            ),
            _DIV_MODE,
            Attribute("additional_output", False, "whether the sum is returned too"),
            has("bias"),
            Attribute("full_bias", False, "whether bias is shaped like x1, not like gamma"),
            has("scales1"),
            has("scales2"),
            has("zero_points1"),
            has("zero_points2"),
            PARAM_DTYPE,
            _SCALE_DTYPE,
            _zero_point_dtype(),
        ),
        constraint=_add_layer_norm_quant,
    ),
    builtin(
        "ada_layer_norm:AdaLayerNorm",
        "LayerNorm with a scale and a shift for each sequence",
        ROW_VARIANTS,
        _MODULATED,
        row_multiple="batch",
    ),
    builtin(
        "ada_layer_norm_quant:AdaLayerNormQuant",
        "Adaptive LayerNorm, quantised with a scale for each row",
        ROW_VARIANTS,
        (*_MODULATED, has("smooth_scales"), _out_format("int8", *_FP8)),
        dtypes=HALF_DTYPES,
        row_multiple="batch",
    ),
    builtin(
        "rms_norm_dynamic_mx_quant:RmsNormDynamicMxQuant",
        "RMSNorm quantised to fp4 or fp8, with a power-of-two scale for each 32 values",
        ROW_VARIANTS,
        (
            _out_format("e2m1", "e1m2", *_FP8),
            Attribute("scale_alg", 0, "the scale rule: 0 is OCP's, and 1 cuBLAS's", (0, 1), minimum=0),
            Attribute("round_mode", "rint", "how values round to fp4", ("rint", "floor", "round")),
            has("beta"),
            PARAM_DTYPE,
        ),
        dtypes=HALF_DTYPES,
        constraint=_mx_quant,
    ),
)
