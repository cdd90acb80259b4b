"""Registrations of the forward norms."""

from collections.abc import Mapping

from ..values import Value
from .spec import PARAM_DTYPE, Attribute, builtin, has

ROW_VARIANTS = ("whole_row", "column_loop")
_RMS_ATTRIBUTES = (PARAM_DTYPE, has("bias"), Attribute("unit_offset", False, "multiply by 1 + gamma"))


def _parameter_shape(dtype: str, rows: int, width: int, attrs: Mapping[str, Value]) -> str | None:
    groups, repeats = int(attrs["param_rows"]), int(attrs["param_repeats"])
    if groups > 1 and repeats > 1:
        return "param_rows and param_repeats cannot both be above 1"
    if groups * repeats > 1 and not (attrs["has_weight"] or attrs["has_bias"]):
        return "param_rows and param_repeats need a weight or a bias"
    if width % repeats:
        return f"param_repeats={repeats} does not divide the width, {width}"
    return None


SPECS = (
    builtin(
        "layer_norm_fwd_1pass:GatedNorm",
        "Gated, grouped LayerNorm or RMSNorm",
        ROW_VARIANTS,
        (
            Attribute("ngroups", 1, "groups in a row, each N wide and normalised on its own"),
            Attribute("is_rms_norm", False, "RMSNorm in place of LayerNorm"),
            has("bias", True),
            Attribute(
                "gate",
                "none",
                "whether silu(z) multiplies the norm's input or its output",
                ("none", "before_norm", "after_norm"),
            ),
            PARAM_DTYPE,
        ),
    ),
    builtin(
        "layer_norm:LayerNorm",
        "LayerNorm with its mean and rstd",
        ROW_VARIANTS,
        (
            has("weight", True),
            has("bias", True),
            PARAM_DTYPE,
            Attribute("param_rows", 1, "consecutive rows, such as heads, that have their own parameters"),
            Attribute("param_repeats", 1, "times that the parameters repeat along a row"),
        ),
        constraint=_parameter_shape,
        row_multiple="param_rows",
    ),
    builtin("rms_norm:RmsNorm", "RMSNorm with its rstd", ROW_VARIANTS, _RMS_ATTRIBUTES),
    builtin(
        "add_rms_norm:AddRmsNorm",
        "A residual addition and the RMSNorm of its sum",
        ROW_VARIANTS,
        _RMS_ATTRIBUTES,
    ),
)
